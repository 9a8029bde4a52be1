{{ config(materialized='incremental', unique_key='order_id') }}
select order_id, status, placed_at from {{ ref('stg_orders') }}
{% if is_incremental() %}
where placed_at >= (select min(placed_at) from {{ this }})
{% endif %}
