"""TEMPORARY: the old names of `context`."""

from stereostore.pipeline.context import RunContext as Night  # noqa: F401
from stereostore.pipeline.context import new_release  # noqa: F401
