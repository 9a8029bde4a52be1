name: shop
profile: shop
flags: {send_anonymous_usage_stats: false}
vars:
  channels: [web, app]
  big_order: 20
on-run-end: ["select 1"]
seeds:
  shop:
    +schema: raw
    customers: {+column_types: {zip: varchar, credit: "decimal(8,2)", mails: boolean, seen: date, visits: int}}
models:
  shop:
    staging: {+materialized: view, +tags: [Staging Area]}
    marts: {+materialized: table, +schema: marts}
    meaning: {+materialized: table}
