select
    {% for status in statuses() %}count(*) filter (where status = '{{ status }}') as {{ status }}, {% endfor %}
    '{{ env_var("SHOP_REGION", "north") }}' as region
from {{ ref('stg_orders') }}
