"""Failures that a user can mend. The command line prints them without a stack trace."""

import importlib
from types import ModuleType


class StereostoreError(Exception):
    """The message names the cause and the next step. `exit_code` tells a scheduler which kind it is."""

    exit_code = 1


class SetupError(StereostoreError):
    """The config or the machine is wrong, so a retry cannot help."""

    exit_code = 2


class InputError(StereostoreError):
    """The input tables, or the arguments of a reader's call, are wrong. `problems` lists each."""

    exit_code = 3

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class GateError(StereostoreError):
    """A gate kept a release from going live."""

    exit_code = 4


class ConflictError(StereostoreError):
    """Another command changed the store first. A retry is safe."""

    exit_code = 5


def require(module: str, extra: str) -> ModuleType:
    """Import a module that an extra supplies, or name the command that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise SetupError(f'This needs {module}. In a clone of stereostore, run: pip install ".[{extra}]"') from error
