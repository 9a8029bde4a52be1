MODEL (name lake.cleaned, kind INCREMENTAL_BY_UNIQUE_KEY (unique_key order_id));

select
    order_id, customer_id, product_id, quantity, amount,
    lower(trim(status))::text as status, nullif(coupon, '')::text as coupon, ordered_at
from lake.orders
where loaded_on >= @start_ds::date;

-- A changed order that fails the filter must still replace its stored row, so the filter comes afterwards.
delete from @this_model where quantity <= 0;
