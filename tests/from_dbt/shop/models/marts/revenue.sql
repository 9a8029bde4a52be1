{{ config(alias='revenue_by_customer', post_hook="select 1") }}
select
    customer_id,
    {% for channel in channels() -%}
    sum(case when channel = '{{ channel }}' then amount else 0 end) as {{ channel }}_amount,
    {% endfor -%}
    count(case when amount > {{ var('big_order') }} then 1 end) as big_orders
from {{ ref('stg_orders') }}
group by customer_id
