# shop has 2 table(s) and view(s), of which the pipeline lacks 2.
shop:
  tables:
    customers:
      source: {system: shop, object: public.customers, capture: log}
      strategy: scd2
      business_key: [id]
    orders:
      source: {system: shop, object: public.orders, capture: log}
      strategy: scd2
      business_key: [id]
