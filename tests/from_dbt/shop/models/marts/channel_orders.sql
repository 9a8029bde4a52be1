{{ config(materialized='incremental', unique_key='channel', incremental_strategy='delete+insert') }}
select channel, order_id from {{ ref('stg_orders') }}
