{{ config(
    materialized='incremental', incremental_strategy='microbatch', event_time='placed_at', begin='2024-01-01',
    batch_size='year', lookback=modules.datetime.date.today().year - 2023
) }}
-- On the second day the batch of 2024 has no rows left.
select order_id, placed_at from {{ ref('stg_orders') }} where order_id in (2, 5)
