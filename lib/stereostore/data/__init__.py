"""Items, users and their events as arrays: what every model is trained on and asked about."""

from stereostore.data.dataset import (
    EARTH_KM,
    MAX_FRIEND_ITEMS,
    MAX_FRIENDS,
    Dataset,
    Features,
    Items,
    SocialGraph,
    Users,
    friend_links,
)
from stereostore.data.history import Events, History
from stereostore.data.keys import draw, hash_ids, positions_of

__all__ = [
    "EARTH_KM",
    "MAX_FRIENDS",
    "MAX_FRIEND_ITEMS",
    "Dataset",
    "Events",
    "Features",
    "History",
    "Items",
    "SocialGraph",
    "Users",
    "draw",
    "friend_links",
    "hash_ids",
    "positions_of",
]
