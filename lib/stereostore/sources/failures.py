"""Spark's failures, as one line that a user can act on."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.logger import PySparkLogger

from stereostore.errors import InputError, StereostoreError

SPARK_ERRORS = (PySparkException, Py4JJavaError)

_INPUT_STATES = ("22", "42", "0A", "KD")
"""The classes of SQL state for bad data, a bad query, what Spark does not support, and a file that it cannot read."""


@contextmanager
def without_stack_traces() -> Iterator[None]:
    """Spark's errors become ours. PySpark also logs a stack trace for each faulty expression, even a caught one."""
    loggers = [PySparkLogger.getLogger(f"{kind}QueryContextLogger") for kind in ("SQL", "DataFrame")]
    states = [logger.disabled for logger in loggers]
    for logger in loggers:
        logger.disabled = True
    try:
        yield
    except SPARK_ERRORS as error:  # Spark evaluates a small frame while it plans, before the audit can name its table
        raise InputError(f"A source or its `where` cannot be read: {input_fault(error)}") from error
    finally:
        for logger, state in zip(loggers, states, strict=True):
            logger.disabled = state


def input_fault(error: Exception) -> str:
    """Spark's explanation of a fault of the input. A fault of the machine, which a retry may mend, is raised."""
    state = None
    with suppress(Py4JError, AttributeError):  # only Spark's own errors have an SQL state
        state = (error.java_exception if isinstance(error, Py4JJavaError) else error).getSqlState()  # type: ignore[union-attr]
    if isinstance(error, AnalysisException) or (state or "").startswith(_INPUT_STATES):
        return _cause(error)
    raise StereostoreError(f"Spark failed while it read the inputs: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    """Spark's explanation, without its plan and stack trace."""
    text = str(error)
    text = re.split(r"\n\s+at |\nJVM stacktrace", text.rpartition("Caused by: ")[2])[0]
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("An error occurred")]
    line = re.sub(r"^.*?(\w+\.)+\w+(Exception|Error)\w*: ", "", lines[0] if lines else type(error).__name__)
    return line.partition(" SQLSTATE")[0][:400].rstrip(".;: ") + "."
