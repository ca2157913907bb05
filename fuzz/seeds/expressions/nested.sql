list_contains(try_cast(s as bigint[]), n) or json_extract_string('{"a": [1.50, {"b": "\u00e9"}]}', '$.a[#-1]') is distinct from string_split(u.s, '')[n] or [x, 1e3][1]::decimal(9, 2) < len(l)
