{% test has_column(model, column_name) %}
{% set names = adapter.get_columns_in_relation(model) | map(attribute='name') | list if execute else [] %}
select 1 as missing where {{ column_name not in names }}
{% endtest %}
