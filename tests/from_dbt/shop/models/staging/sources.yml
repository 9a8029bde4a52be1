sources:
  - name: shop
    schema: main_raw
    tables:
      - name: orders
        description: One row for each order
        config:
          loaded_at_field: placed_at
          freshness: {warn_after: {count: 12, period: hour}, error_after: {count: 36500, period: day}}
        columns:
          - {name: id, data_tests: [unique]}
  - name: crm
    schema: crm
    tables:
      - {name: accounts, identifier: account}
