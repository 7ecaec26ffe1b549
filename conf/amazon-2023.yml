# yaml-language-server: $schema=schema.json
# Amazon reviews 2023, gift cards (Hou et al.): https://amazon-reviews-2023.github.io
# Put the files in data/amazon-2023/, gzipped or unpacked.
store: stores/amazon-2023
items:
  source: data/amazon-2023/meta_Gift_Cards.jsonl*
  id: parent_asin
  features:
    categories: {type: labels}
    store: {type: category}
    price: {type: number}
    first_available: {type: number, column: details.Date First Available}
interactions:
  source: data/amazon-2023/Gift_Cards*.jsonl*
  user: user_id
  item: parent_asin
  rating: rating
  timestamp: timestamp
