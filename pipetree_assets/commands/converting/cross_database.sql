{% macro dbt_type_string() %}string{% endmacro %}
{% macro dbt_type_int() %}int{% endmacro %}
{% macro dbt_type_bigint() %}bigint{% endmacro %}
{% macro dbt_type_float() %}float{% endmacro %}
{% macro dbt_type_numeric() %}decimal(28, 6){% endmacro %}
{% macro dbt_type_boolean() %}boolean{% endmacro %}
{% macro dbt_type_timestamp() %}timestamp{% endmacro %}
{% macro dbt_current_timestamp() %}current_timestamp(){% endmacro %}
{% macro dbt_cast(field, type) %}cast({{ field }} as {{ type }}){% endmacro %}
{% macro dbt_concat(fields) %}{{ fields | join(' || ') }}{% endmacro %}
{% macro dbt_hash(field) %}md5(cast({{ field }} as string)){% endmacro %}
{% macro dbt_date_trunc(datepart, date) %}date_trunc('{{ datepart }}', {{ date }}){% endmacro %}
{% macro dbt_string_literal(value) %}'{{ value }}'{% endmacro %}
{% macro dbt_translate_type(type) %}{{ 'string' if type | lower in ('varchar', 'text') else type }}{% endmacro %}
{% macro dbt_quote(name) %}`{{ name }}`{% endmacro %}
