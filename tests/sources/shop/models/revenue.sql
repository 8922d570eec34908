{{ config(materialized='table') }}
select c.email, n.name as country, sum(p.amount) as total
from {{ ref('paid') }} p
join {{ ref('stg_customers') }} c on c.id = p.customer_id
join {{ ref('countries') }} n on n.code = c.country
group by 1, 2
