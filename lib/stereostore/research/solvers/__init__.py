"""The solvers of the paper. `specs.MODELS` makes each a `Recommender`."""
