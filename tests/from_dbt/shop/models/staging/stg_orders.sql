{{ config(tags=['daily'], event_time='placed_at') }}

-- Amounts are in whole units.
select
    id as order_id,
    customer_id,
    channel,
    {{ amount('cents') }} as amount,
    placed_at,
    status
from {{ source('shop', 'orders') }}
