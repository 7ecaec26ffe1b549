# yaml-language-server: $schema=schema.json
# MovieLens 100K (GroupLens): https://files.grouplens.org/datasets/movielens/ml-100k.zip
# Unpack the archive in data/. It holds the folder ml-100k.
store: stores/ml-100k
items:
  source: data/ml-100k/u.item
  delimiter: "|"
  encoding: iso-8859-1
  columns: [movie, title, released, video, url, unknown, Action, Adventure, Animation, Children's, Comedy, Crime,
            Documentary, Drama, Fantasy, Film-Noir, Horror, Musical, Mystery, Romance, Sci-Fi, Thriller, War, Western]
  id: movie
  features:
    released: {type: number}
    genres:
      type: labels
      flags: [Action, Adventure, Animation, Children's, Comedy, Crime, Documentary, Drama, Fantasy, Film-Noir, Horror,
              Musical, Mystery, Romance, Sci-Fi, Thriller, War, Western]
users:
  source: data/ml-100k/u.user
  delimiter: "|"
  columns: [user, age, gender, occupation, zip]
  id: user
  features:
    age: {type: number}
    gender: {type: category}
    occupation: {type: category}
interactions:
  source: data/ml-100k/u.data
  delimiter: "\t"
  columns: [user, movie, rating, time]
  user: user
  item: movie
  rating: rating
  timestamp: time
