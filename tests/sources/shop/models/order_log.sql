{{ config(materialized='incremental', unique_key='id', alias='OrderLog') }}
select id, amount from {{ source('raw', 'orders') }}
{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}
