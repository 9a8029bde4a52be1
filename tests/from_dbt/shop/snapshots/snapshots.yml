snapshots:
  - name: order_history
    relation: ref('stg_orders')
    config: {schema: history, unique_key: order_id, strategy: check, check_cols: [status], hard_deletes: invalidate}
