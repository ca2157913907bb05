case when n between -1 and 7 and s not like 'a%' then round(x / n, 2) else coalesce(l[-1] // 2, 0) end
