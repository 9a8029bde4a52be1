{% snapshot account_history %}
{{ config(schema='history', unique_key='id', strategy='timestamp', updated_at='changed_at') }}
select * from {{ source('crm', 'accounts') }}
{% endsnapshot %}
