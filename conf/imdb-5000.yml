# yaml-language-server: $schema=schema.json
# IMDb 5000 (Chuan Sun): https://github.com/sundeepblue/movie_rating_prediction
# Put the file in data/imdb-5000/.
# Items only. Gross, votes, reviews and likes are left out, because a new film has none.
store: stores/imdb-5000
items:
  source: data/imdb-5000/movie_metadata.csv
  id: movie_imdb_link
  features:
    genres: {type: labels, separator: "|"}
    plot_keywords: {type: labels, separator: "|", min_count: 10}
    content_rating: {type: category}
    country: {type: category}
    language: {type: category}
    budget: {type: number}
    duration: {type: number}
    title_year: {type: number}
