systems:
  shop: {type: sql, url: {env: SHOP_URL}}
include: shop.yaml
report:
  tables:
    revenue: {logic: revenue.sql, depends_on: auto, strategy: replace}
