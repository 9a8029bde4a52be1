{{ config(
    materialized='incremental', incremental_strategy='microbatch', full_refresh=false,
    event_time='placed_at', begin='2024-01-01', batch_size='year', lookback=0
) }}
select order_id, placed_at from {{ ref('stg_orders') }}
