# yaml-language-server: $schema=schema.json
# Amazon reviews 2018, gift cards (Ni, Li and McAuley): https://nijianmo.github.io/amazon/index.html
# Put the files in data/amazon-2018/, gzipped or unpacked.
store: stores/amazon-2018
items:
  source: data/amazon-2018/meta_Gift_Cards.json*
  id: asin
  features:
    brand: {type: category}
    category: {type: labels}
    main_cat: {type: category}
    price: {type: number}
interactions:
  source: data/amazon-2018/Gift_Cards_5.json*
  user: reviewerID
  item: asin
  rating: overall
  timestamp: unixReviewTime
