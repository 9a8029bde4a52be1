with ranked as (
    -- The customer without a number comes last.
    select customer_id, sum(amount) as amount, row_number() over (order by customer_id) as place
    from {{ ref('paid_orders') }}
    group by 1
)
select *, {{ helpers.key_of(['customer_id']) }} as customer_key from ranked
