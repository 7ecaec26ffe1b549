# yaml-language-server: $schema=schema.json
# MovieLens latest, small (GroupLens): https://files.grouplens.org/datasets/movielens/ml-latest-small.zip
# Unpack the archive in data/. It holds the folder ml-latest-small.
store: stores/ml-latest-small
items:
  source: data/ml-latest-small/movies.csv
  id: movieId
  joins:
    - {source: data/ml-latest-small/tags.csv, id: movieId, features: [tag]}
  features:
    genres: {type: labels, separator: "|", missing: [(no genres listed)]}
    tag: {type: labels}
    year: {type: number, column: title, pattern: '\((\d{4})\)$'}
interactions:
  source: data/ml-latest-small/ratings.csv
  user: userId
  item: movieId
  rating: rating
  timestamp: timestamp
