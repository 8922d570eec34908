{{ config(materialized='ephemeral') }}
select id, customer_id, amount from {{ source('raw', 'orders') }} where paid
