models:
  - name: stg_orders
    description: Orders, cleaned
    columns:
      - name: order_id
        description: "{{ doc('order_id') }}"
        data_tests: [unique, not_null]
      - name: customer_id
        data_tests:
          - not_null: {config: {severity: warn}}
          - not_null: {name: paid_has_customer, config: {where: "status = 'paid'"}}
          - not_null: {name: few_lack_customer, config: {error_if: ">1", warn_if: ">0"}}
          - relationships: {arguments: {to: "ref('stg_customers')", field: id}}
      - name: status
        data_tests:
          - accepted_values: {arguments: {values: [paid, refunded]}}
          - not_blank
      - name: amount
        data_tests:
          - helpers.at_least: {arguments: {value: -10}, config: {limit: 5}}
  - name: stg_customers
    columns:
      - {name: mail, data_tests: [unique]}
      - name: id
        data_tests:
          - relationships: {arguments: {to: "ref('per_customer')", field: customer_id}, config: {severity: warn}}
unit_tests:
  - name: cents_become_units
    model: stg_orders
    given:
      - input: source('shop', 'orders')
        rows: [{id: 1, cents: 250}]
    expect:
      rows: [{order_id: 1, amount: 2.5}]
