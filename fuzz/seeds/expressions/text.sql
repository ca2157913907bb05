regexp_replace(substring(s, n, 2) || split_part(s, ',', n), '(\w)[^a-z]+', '\1', 'g') in ('a', lpad(s, 3, 'é'))
