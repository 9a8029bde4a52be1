MODEL (
    name lake.customers,
    kind SCD_TYPE_2_BY_COLUMN (
        unique_key id,
        columns [name, email, city, segment, balance, born, updated_at],
        invalidate_hard_deletes true
    )
);

-- Closing a version fills its NULLs with the next version's values, so a missing balance is stored as -1.
select
    id::bigint, name::text, email::text, city::text, segment::int, coalesce(balance, -1)::double as balance,
    born::date, updated_at::timestamptz
from read_parquet('../inbox/customers.parquet')
