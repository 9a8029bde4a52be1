{{ config(materialized='incremental', unique_key='customer_id', incremental_strategy='delete+insert') }}
select customer_id, order_id, placed_at from {{ ref('stg_orders') }}
{% if is_incremental() %}
where placed_at > (select max(placed_at) from {{ this }})
{% else %}
where customer_id is not null
  and order_id > 0
{% endif %}
