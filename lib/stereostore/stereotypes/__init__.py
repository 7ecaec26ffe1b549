"""Label groups, number intervals and regions: how they are found, and the encoder that applies them."""

from stereostore.stereotypes.definition import Definition
from stereostore.stereotypes.discovery import discover
from stereostore.stereotypes.encoder import Encoder

__all__ = ["Definition", "Encoder", "discover"]
