"""The registry of signals. See `base.Signal`."""

from stereostore.ranking.signals import (
    affinity,
    appeal,
    content,
    covisits,
    factors,
    friends,
    meta,
    places,
    popularity,
    regression,
    ridge,
    segments,
    sequence,
)
from stereostore.ranking.signals.base import Signal

SIGNALS: dict[str, Signal] = {
    "popularity": popularity,
    "covisits": covisits,
    "sequence": sequence,
    "regression": regression,
    "factors": factors,
    "content": content,
    "affinity": affinity,
    "ridge": ridge,
    "appeal": appeal,
    "segments": segments,
    "friends": friends,
    "places": places,
    "meta": meta,
}
