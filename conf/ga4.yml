# yaml-language-server: $schema=schema.json
# Google Analytics 4 events, exported from BigQuery as JSON lines or Parquet. Put the files in data/ga4/.
# An event holds a list of items, and gives a row for each. The items' metadata comes from the same events.
store: stores/ga4
items:
  source: data/ga4
  id: items.item_id
  display: [items.item_name]
  features:
    name: {type: text, column: items.item_name, missing: [(not set)]}
    brand: {type: category, column: items.item_brand, missing: [(not set)]}
    category: {type: category, column: items.item_category, missing: [(not set)]}
    price: {type: number, column: items.price}
interactions:
  source: data/ga4
  where: event_name IN ('view_item', 'add_to_cart', 'purchase', 'refund')
  user: user_pseudo_id
  item: items.item_id
  timestamp: event_timestamp
  time_unit: us
  event: event_name
  events:
    view_item: {weight: 0.2, hides: false}
    add_to_cart: {weight: 0.5, hides: false}
    purchase: {}
    refund: {undoes: true}
