"""TEMPORARY, until every caller imports the bundle from stereostore.model."""

from stereostore.model import Bundle

__all__ = ["Bundle"]
