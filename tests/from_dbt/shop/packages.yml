packages:
  - local: vendor/helpers
