"""Few-shot users: context features, and learners that adapt to a user's first interactions."""
