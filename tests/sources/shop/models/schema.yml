groups:
  - name: finance
    owner: { name: Finance }

sources:
  - name: raw
    config:
      meta: { owner: platform }
    tables:
      - name: orders
      - name: customers
        columns:
          - name: email
            description: Where receipts go.
            config:
              meta: { contains_pii: true, widget: text }

models:
  - name: revenue
    description: Paid orders, by customer.
    config: { group: finance, tags: [gold] }
    columns:
      - name: Total
        description: In euros.
        config:
          # dbt writes these into its JSON as Infinity, -Infinity and NaN.
          meta: { highest: .inf, lowest: -.inf, missing: .nan }
        data_tests: [not_null]
  - name: stg_customers
    config:
      meta: { owner: analytics }

exposures:
  - name: weekly_revenue
    label: Weekly revenue
    type: dashboard
    url: https://bi.example/boards/7?token=SECRET
    owner: { email: sales@example.com }
    depends_on: ["ref('revenue')", "ref('order_log')"]
    config:
      meta:
        columns: { Revenue: revenue.total }
