select h.id, h.tier, old.name as old_name, new.name
from {{ ref('account_history') }} as h
join {{ ref('names', v=1) }} as old on old.id = h.id
join {{ ref('names') }} as new on new.id = h.id
where h.dbt_valid_to is null
