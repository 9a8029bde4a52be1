MODEL (name lake.orders, kind INCREMENTAL_BY_UNIQUE_KEY (unique_key order_id));

select
    order_id::bigint, customer_id::bigint, product_id::int, quantity::int, amount::decimal(12, 2), status::text,
    coupon::text, ordered_at::timestamptz, @end_ds::date as loaded_on
from read_parquet('../inbox/orders.parquet')
