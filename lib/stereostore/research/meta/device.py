"""Where torch runs."""

from typing import TYPE_CHECKING

from stereostore.errors import require

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch")

__all__ = ["best_device", "torch"]


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
