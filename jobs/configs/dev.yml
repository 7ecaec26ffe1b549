# The dev target's store. Put in your own catalog, tables and columns; `stereostore init` drafts them.
store: main.stereostore_dev
items:
  source: main.shop.items
  id: item_id
  features:
    categories: {type: labels}
    price: {type: number}
interactions: {source: main.shop.orders, user: user_id, item: item_id, timestamp: ordered_at}
