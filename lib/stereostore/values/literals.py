"""Lists and dicts that JSON, Python, NumPy, PostgreSQL or DuckDB wrote as text."""

import ast
import csv
import json
import re
from collections.abc import Iterator
from contextlib import suppress

import yaml

LIST_START = r"""^\s*(\[|\{|\(u?['"]|array\(\[)"""

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_NUMPY_SCALAR = re.compile(rf"np\.\w+\(({_QUOTED}|[^()]*)\)")
_NUMPY_ARRAY = re.compile(r"array\((\[[^][]*\])(?:,\s+dtype=[^)]*)?\)")
_STRING = re.compile(rf"""({_QUOTED})(\s+(?=['"]))?""")
_FLAT_LIST = re.compile(rf"[\[{{]((?:{_QUOTED}|[^][{{}}])*+)[\]}}]")
_NUMBERS = re.compile(r"[-+\d.eE\s]+")


def loaded(text: str) -> object:
    """The list, dict or scalar that the text spells, or None."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    # NumPy prints no commas, and Python would join ['a' 'b'] into one string.
    python = _NUMPY_ARRAY.sub(r"\1", _NUMPY_SCALAR.sub(r"\1", text))
    python = _STRING.sub(lambda match: match[1] + ("," if match[2] else ""), python)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(python.strip())
    if re.match(r"\[?\{'[^']*': ", text):  # DuckDB leaves a struct's values unquoted, as YAML does
        with suppress(yaml.YAMLError, RecursionError):
            return yaml.load(text, yaml.BaseLoader)
    return None


def listed(text: str, unquoted: bool = True) -> list[str]:
    """The elements of a list that was written as text. Any other text is a list of itself.

    `unquoted` says whether [a, b] and {a,b} are lists too, as DuckDB and PostgreSQL print them.
    """
    if not re.match(LIST_START, text):
        return [text]
    text = text.strip()
    value = loaded(text)
    if isinstance(value, list | tuple | set) or value == {}:
        return list(_leaves(list(value)))
    if value is not None or not unquoted or not (match := _FLAT_LIST.fullmatch(text)):
        return [text]
    if _NUMBERS.fullmatch(match[1]):
        return match[1].split()
    quote = '"' if text.startswith("{") else "'"
    with suppress(csv.Error):
        cells = next(csv.reader([" ".join(match[1].split())], quotechar=quote, escapechar="\\", skipinitialspace=True))
        return [cell for cell in cells if cell not in ("NULL", "None", "nan")]
    return [text]


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, list | tuple):
        for element in value:
            yield from _leaves(element)
    elif value is not None:
        yield str(value)
