# The public names. lazy_loader reads this file at run time, and type checkers read it too.
from .errors import ConflictError, GateError, InputError, SetupError, StereostoreError
from .pipeline.changing import migrate
from .pipeline.definitions import diff, pin, refit
from .pipeline.describing import describe
from .pipeline.drafting import init
from .pipeline.experiments import backtest, evaluate
from .pipeline.explaining import explain
from .pipeline.exporting import export
from .pipeline.forgetting import forget
from .pipeline.history import releases, rollback
from .pipeline.materialising import feast
from .pipeline.nightly import backfill, promote, run
from .pipeline.opening import check
from .pipeline.point_in_time import join_as_of
from .pipeline.starting import demo
from .serving.matrices import to_csr
from .serving.reader import Reader
from .transformer import StereotypeEncoder

__all__ = [
    "ConflictError",
    "GateError",
    "InputError",
    "Reader",
    "SetupError",
    "StereostoreError",
    "StereotypeEncoder",
    "backfill",
    "backtest",
    "check",
    "demo",
    "describe",
    "diff",
    "evaluate",
    "explain",
    "export",
    "feast",
    "forget",
    "init",
    "join_as_of",
    "migrate",
    "pin",
    "promote",
    "refit",
    "releases",
    "rollback",
    "run",
    "to_csr",
]
