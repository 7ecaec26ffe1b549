"""A batch feature store for cold-start recommendation. Names load on first use, so importing this is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stereostore.errors import ConflictError, GateError, InputError, SetupError, StereostoreError
    from stereostore.pipeline.definitions import diff, pin, refit
    from stereostore.pipeline.drafting import init
    from stereostore.pipeline.experiments import evaluate
    from stereostore.pipeline.explaining import explain
    from stereostore.pipeline.exporting import export
    from stereostore.pipeline.forgetting import forget
    from stereostore.pipeline.history import releases, rollback
    from stereostore.pipeline.nightly import backfill, promote, run
    from stereostore.pipeline.opening import check
    from stereostore.pipeline.point_in_time import join_as_of
    from stereostore.pipeline.starting import demo
    from stereostore.reader import Reader
    from stereostore.transformer import StereotypeEncoder

_MODULES = {
    "errors": ("ConflictError", "GateError", "InputError", "SetupError", "StereostoreError"),
    "pipeline.definitions": ("diff", "pin", "refit"),
    "pipeline.experiments": ("evaluate",),
    "pipeline.explaining": ("explain",),
    "pipeline.exporting": ("export",),
    "pipeline.forgetting": ("forget",),
    "pipeline.history": ("releases", "rollback"),
    "pipeline.point_in_time": ("join_as_of",),
    "pipeline.nightly": ("backfill", "promote", "run"),
    "pipeline.opening": ("check",),
    "pipeline.starting": ("demo",),
    "pipeline.drafting": ("init",),
    "reader": ("Reader",),
    "transformer": ("StereotypeEncoder",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
