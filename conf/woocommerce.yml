# yaml-language-server: $schema=schema.json
# WooCommerce's CSV export of products. Put it in data/woocommerce/.
# Orders need an export plugin: have it write one row for each line, with the columns named under `interactions`.
store: stores/woocommerce
items:
  source: data/woocommerce/wc-product-export*.csv
  where: Published = '1'
  id: SKU
  variant_of: Parent
  available: In stock?
  display: [Name]
  features:
    name: {type: text}
    categories: {type: labels, separator: ","}
    tags: {type: labels, separator: ","}
    price: {type: number, column: Regular price}
interactions:
  source: data/woocommerce/orders*.csv
  user: Customer
  item: SKU
  weight: Quantity
  timestamp: Date
