{{ config(materialized='incremental', unique_key='channel', incremental_strategy='delete+insert') }}
select channel, order_id from {{ ref('stg_orders') }}
{% if is_incremental() %}
where channel >= (select max(channel) from {{ this }})
{% endif %}
