select {{ helpers.key_of(['id', 'mail']) }} as customer_key, * from {{ ref('customers') }}
