"""The candidate sources, by the names that `model.without` takes. `base.Source` says what one is."""

from stereostore.model.sources.base import Source
from stereostore.model.sources.content import Affinity, Similarity
from stereostore.model.sources.covisits import CoVisits
from stereostore.model.sources.factors import Factors
from stereostore.model.sources.friends import FriendsItems
from stereostore.model.sources.hybrid import Hybrid
from stereostore.model.sources.places import Places
from stereostore.model.sources.popularity import Activity, Popularity
from stereostore.model.sources.regression import Ease, Slim
from stereostore.model.sources.repeats import Repeats
from stereostore.model.sources.ridge import Ridge
from stereostore.model.sources.segments import Segments
from stereostore.model.sources.sequence import Sequence

SOURCES: dict[str, type[Source]] = {
    "user": Activity,
    "popularity": Popularity,
    "repeats": Repeats,
    "covisits": CoVisits,
    "sequence": Sequence,
    "regression": Ease,
    "slim": Slim,
    "factors": Factors,
    "content": Similarity,
    "affinity": Affinity,
    "hybrid": Hybrid,
    "ridge": Ridge,
    "segments": Segments,
    "friends": FriendsItems,
    "places": Places,
}
