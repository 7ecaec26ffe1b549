# yaml-language-server: $schema=schema.json
# A Google Merchant Center product feed, as tab-separated text. Put it in data/google-merchant/.
# Items only: add the `interactions` of ga4.yml, or your own log.
store: stores/google-merchant
items:
  source: data/google-merchant/feed.tsv
  id: id
  variant_of: item_group_id
  available: availability  # in stock, preorder and backorder count as available
  display: [title, link]
  features:
    title: {type: text}
    description: {type: text}
    brand: {type: category}
    product_type: {type: labels, separator: ">"}
    price: {type: number}
