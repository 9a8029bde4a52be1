select 1 as differs
where (select sum(amount) from {{ ref('stg_orders') }}) <> (select sum(web_amount + app_amount) from {{ ref('revenue') }})
