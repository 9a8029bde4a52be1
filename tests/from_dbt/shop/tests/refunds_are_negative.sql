-- A refund gives money back.
select * from {{ ref('stg_orders') }} where status = 'refunded' and amount >= 0
