# yaml-language-server: $schema=schema.json
# Amazon reviews 2018, gift cards (Ni, Li and McAuley): https://nijianmo.github.io/amazon/index.html
store: stores/amazon-2018
items:
  source: data/amazon-2018/meta_Gift_Cards.json.gz
  id: asin
  features:
    brand: {type: category}
    category: {type: labels}
    main_cat: {type: category}
    price: {type: number}
interactions:
  source: data/amazon-2018/Gift_Cards_5.json.gz
  user: reviewerID
  item: asin
  rating: overall
  timestamp: unixReviewTime
