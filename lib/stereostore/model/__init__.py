"""The lists: sources propose candidates, a ranker orders them, and the shop's rules have the last word."""

from stereostore.model.base import Lists, Recommender
from stereostore.model.bundle import Bundle
from stereostore.model.stage import TIERS
from stereostore.model.two_stage import TwoStage

__all__ = ["TIERS", "Bundle", "Lists", "Recommender", "TwoStage"]
