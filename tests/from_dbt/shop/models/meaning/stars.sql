with joined as (
    select * from {{ ref('orders') }} join {{ ref('customers') }} using (id)
),
twice as (
    select * from {{ ref('names') }}
    union all
    select id, name || ' again' as name from joined
)
select *, id * 2 as doubled from twice, generate_series(1, 2) as copies(copy) where doubled > 2
