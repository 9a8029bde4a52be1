models:
  - name: names
    latest_version: 2
    versions: [{v: 1}, {v: 2}]
  - name: revenue
    columns:
      - {name: customer_id, data_tests: [unique, has_column]}
exposures:
  - {name: board, type: dashboard, owner: {email: bi@example.com}, depends_on: ["ref('revenue')"]}
unit_tests:
  - name: channels_are_summed
    model: revenue
    given:
      - input: ref('stg_orders')
        format: csv
        rows: |
          customer_id,channel,amount
          1,web,2.5
          1,web,30
    expect:
      format: csv
      rows: |
        customer_id,web_amount,big_orders
        1,32.5,1
  - name: from_sql
    model: order_log
    overrides: {macros: {is_incremental: false}}
    given:
      - input: ref('stg_orders')
        format: sql
        rows: select 1 as order_id, 2.5 as amount, timestamp '2024-01-01 10:00:00' as placed_at
    expect:
      rows: [{order_id: 1, amount: 2.5}]
  - name: with_another_limit
    model: revenue
    overrides: {vars: {big_order: 1}}
    given:
      - {input: "ref('stg_orders')", rows: [{customer_id: 1, amount: 2}]}
    expect:
      rows: [{big_orders: 1}]
