{# Cents as a decimal amount. #}
{% macro amount(column) -%}
cast({{ column }} / 100 as decimal(12, 2))
{%- endmacro %}

{% macro channels() %}{{ return(var('channels')) }}{% endmacro %}

{% macro statuses() %}
  {% set found = run_query("select distinct status from " ~ source('shop', 'orders') ~ " where status is not null order by 1") %}
  {{ return(found.columns[0].values() if execute else []) }}
{% endmacro %}
