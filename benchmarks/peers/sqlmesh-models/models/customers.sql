MODEL (name lake.customers, kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id));

select
    id::bigint, name::text, email::text, city::text, segment::int, balance::double, born::date, updated_at::timestamptz,
    @end_ds::date as loaded_on
from read_parquet('../inbox/customers.parquet')
