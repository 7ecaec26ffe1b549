# yaml-language-server: $schema=schema.json
# Shopify's CSV exports of products and of orders. Put them in data/shopify/.
# Orders name a variant by its SKU, so the items are variants. Shopify describes a product on its first variant's row
# alone: that variant is the one recommended, and a purchase of any other hides it.
store: stores/shopify
items:
  source: data/shopify/products_export*.csv
  id: Variant SKU
  variant_of: Handle
  available: Status
  available_values: [active]
  display: [Title, Handle]
  features:
    title: {type: text}
    description: {type: text, column: Body (HTML)}
    vendor: {type: category}
    type: {type: category}
    tags: {type: labels, separator: ","}
    price: {type: number, column: Variant Price}
interactions:
  source: data/shopify/orders_export*.csv
  user: Email
  item: Lineitem sku
  weight: Lineitem quantity
  timestamp: Created at
  date_format: "%Y-%m-%d %H:%M:%S %z"
