from .inputs import Inputs
from .read import read_inputs

__all__ = ["Inputs", "read_inputs"]
