select id from {{ ref('scored') }}
