select
    "id",
    concat(name, '-', mail) as joined_up,
    name || '-' || mail as piped,
    'it''s a \ and {{ "{{" }}' as quoted,
    regexp_replace(name, 'n', 'x') as first_only,
    regexp_replace(name, '(n)', '<\1>', 'g') as every_one,
    regexp_matches(name, '\w+\s') as has_space,
    split_part(mail, '@', 2) as domain,
    string_split(name, '.')[1] as whole_name,
    name like 'A%' as starts,
    strpos(name, 'n') as place,
    left(zip, 2) as area,
    trim(zip, '0') as trimmed,
    vip::text as flag,
    '{"a": {"b": 7}}'::json ->> '$.a.b' as picked
from {{ ref('customers') }}
