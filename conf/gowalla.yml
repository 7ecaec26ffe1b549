# yaml-language-server: $schema=schema.json
# Gowalla (Cho, Myers and Leskovec): https://snap.stanford.edu/data/loc-gowalla.html
# Put the files in data/gowalla/, gzipped or unpacked.
store: stores/gowalla
items:  # there is no table of places: their coordinates sit in the check-ins
  source: data/gowalla/*[Cc]heckins.txt*
  delimiter: "\t"
  columns: [user, time, latitude, longitude, place]
  id: place
  features:
    place: {type: location, columns: [latitude, longitude]}
interactions:
  source: data/gowalla/*[Cc]heckins.txt*
  delimiter: "\t"
  columns: [user, time, latitude, longitude, place]
  user: user
  item: place
  timestamp: time
friends:
  source: data/gowalla/*edges.txt*
  delimiter: "\t"
  columns: [user, friend]
  where: user != 'uid'  # some copies have a header
  user: user
  friend: friend
