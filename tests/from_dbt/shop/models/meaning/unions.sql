select id, cents as remark from {{ ref('orders') }}
union all
select id, joined from {{ ref('customers') }}
union all
select id, status from {{ ref('orders') }}
union all
select 0, cast(null as date)
