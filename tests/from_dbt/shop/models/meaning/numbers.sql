select
    id,
    cents // 100 as whole,
    cents / 100 as fraction,
    cents % 100 as rest,
    cast(cents / 100 as integer) as rounded,
    cast(cents / 7 as numeric) as bare,
    cast(cents / 7 as float) as narrow,
    cast(cents as decimal(10, 2)) / 7 as of_decimal,
    avg(cast(cents as decimal(10, 2)) + id) over (order by id rows 2 preceding) as moving,
    100 / nullif(cents, 0) as guarded,
    greatest(customer_id, 2) as most,
    log(100) as logarithm,
    rank() over (order by customer_id) as up,
    rank() over (order by customer_id desc) as down
from {{ ref('orders') }}
