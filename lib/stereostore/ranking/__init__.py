"""The lists: signals propose candidates, a ranker orders them, and the shop's rules have the last word."""

from stereostore.ranking.lists import Lists
from stereostore.ranking.recommender import Recommender
from stereostore.ranking.training import train

__all__ = ["Lists", "Recommender", "train"]
