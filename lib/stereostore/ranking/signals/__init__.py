"""The registry of signals. See `base.Signal`."""

from stereostore.ranking.signals import content, covisits, popularity, ridge
from stereostore.ranking.signals.base import Signal

SIGNALS: dict[str, Signal] = {
    "popularity": popularity,
    "covisits": covisits,
    "content": content,
    "ridge": ridge,
}
