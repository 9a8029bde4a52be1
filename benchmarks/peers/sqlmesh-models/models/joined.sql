MODEL (name lake.joined, kind INCREMENTAL_BY_UNIQUE_KEY (unique_key order_id));

-- With `or` in place of the union, DuckDB would join all rows before it filters.
select o.order_id, o.customer_id, o.quantity, o.amount, o.ordered_at, c.name, c.city, c.segment
from lake.orders o
join lake.customers c on o.customer_id = c.id
where o.loaded_on >= @start_ds::date
union all
select o.order_id, o.customer_id, o.quantity, o.amount, o.ordered_at, c.name, c.city, c.segment
from lake.orders o
join lake.customers c on o.customer_id = c.id
where c.loaded_on >= @start_ds::date and o.loaded_on < @start_ds::date
