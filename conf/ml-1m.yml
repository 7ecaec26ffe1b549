# yaml-language-server: $schema=schema.json
# MovieLens 1M (GroupLens): https://files.grouplens.org/datasets/movielens/ml-1m.zip
# Unpack the archive in data/. It holds the folder ml-1m.
store: stores/ml-1m
items:
  source: data/ml-1m/movies.dat
  delimiter: "::"
  encoding: iso-8859-1
  columns: [movie, title, genres]
  id: movie
  features:
    genres: {type: labels, separator: "|"}
    year: {type: number, column: title, pattern: '\((\d{4})\)$'}
users:
  source: data/ml-1m/users.dat
  delimiter: "::"
  columns: [user, gender, age, occupation, zip]
  id: user
  features:
    age: {type: number}
    gender: {type: category}
    occupation: {type: category}
interactions:
  source: data/ml-1m/ratings.dat*
  delimiter: "::"
  columns: [user, movie, rating, time]
  user: user
  item: movie
  rating: rating
  timestamp: time
