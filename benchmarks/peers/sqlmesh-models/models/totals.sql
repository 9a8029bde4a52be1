MODEL (name lake.totals, kind INCREMENTAL_BY_UNIQUE_KEY (unique_key customer_id));

-- An order is never deleted and never moves to another customer, so the changed orders name all totals that change.
select customer_id, count(*) as orders, sum(amount)::decimal(18, 2) as revenue, max(ordered_at) as last_ordered_at
from lake.orders
where customer_id in (select customer_id from lake.orders where loaded_on >= @start_ds::date)
group by customer_id
