select * from {{ source('raw', 'customers') }} where email <> 'SECRET@example.com'
