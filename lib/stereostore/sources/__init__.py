"""Reading, typing and checking the input tables. Spark is imported only when they are read."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stereostore.sources.inputs import Inputs
    from stereostore.sources.read import read_inputs

__all__ = ["Inputs", "read_inputs"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.read"), name)
