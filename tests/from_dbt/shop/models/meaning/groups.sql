with firsts as (
    select distinct on (channel) channel, id as first_id from {{ ref('orders') }} order by channel, placed_at
),
totals as (
    select
        channel,
        string_agg(status, ',' order by id desc) as statuses,
        bool_or(cents < 0) as has_refund,
        median(cents) as middle,
        count(distinct customer_id) as customers
    from {{ ref('orders') }}
    group by all
)
select * exclude (customers) from totals join firsts using (channel)
qualify row_number() over (order by channel) <= 2
