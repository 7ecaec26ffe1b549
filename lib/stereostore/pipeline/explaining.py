"""`explain`, in sentences."""

from stereostore.config import ConfigLike, load_config
from stereostore.pipeline.opening import Spark, session_for
from stereostore.serving.reader import Reader
from stereostore.serving.requests import Id


def explain(config: ConfigLike, item: Id, user: Id | None = None, *, spark: Spark = None) -> list[str]:
    """Why an item has its stereotypes or, with a user, why they got it or did not.

    Args:
        config: The store's config.
        item: The item's id.
        user: A user's id.
        spark: A session, for a store in a catalog.

    Returns:
        Lines of text.

    >>> stereostore.explain("config.yml", "item-7", "user-3")[0].startswith("Item item-7 ")
    True
    """
    config = load_config(config)
    reader = Reader(config, follow=None, spark=session_for(config, spark))
    if user is not None:
        return reader.why(user, item)
    return reader.explain_item(item) or [f"Item {item} has no stereotype: the definition knows none of its metadata."]
