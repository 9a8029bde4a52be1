snapshots:
  - name: order_history
    relation: ref('stg_orders')
    config:
      schema: history
      unique_key: order_id
      strategy: check
      check_cols: [status]
      hard_deletes: invalidate
      snapshot_meta_column_names: {dbt_valid_from: starts, dbt_valid_to: ends, dbt_scd_id: version_id}
