"""Writes docs/python.md from the signatures and docstrings of the public names: `python docs/make_python.py`."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import stereostore

PAGE = Path(__file__).with_name("python.md")
HEAD = """\
# Python reference

<!-- Written by docs/make_python.py. To change it, edit the docstrings and run that script. -->

Every name here is in the package `stereostore`. The examples assume `import stereostore`, in the folder that
`stereostore demo` makes. Those marked `+SKIP` are slow, or need a server or another release; the tests run the others.

| Type | Is |
|---|---|
| `ConfigLike` | The path of a YAML config, or the same keys as a dict |
| `Spark` | A `SparkSession`, or None for [the default one](reference.md#commands) |
| `Progress` | A function that takes a line of text, such as `print` |
| `Id` | An item's or a user's id, as text or an integer |
| `Metadata` | Values spelled as in the source table: a dict, a list of dicts, or a pandas or Arrow table |
| `Where` | [A filter](serving.md#filters) |
| `Release` | A run's record, with `release_id`, `definition_id`, `outcome`, `figures`, `validation` and `notes` |
| `Report` | `results` (a frame), `verdict` (text) and `files` |
| `Matrix` | `values` (CSR), `ids`, `columns` and `definition_id` |
"""
SECTION = re.compile(r"(Args|Returns|Raises|Example):\n(.*)", re.S)
ENTRY = re.compile(r"^(\S[^:]*): (.*(?:\n .*)*)", re.M)


def page() -> str:
    """The functions, then the classes, then the errors."""
    public = [getattr(stereostore, name) for name in stereostore.__all__]
    public.sort(key=lambda one: (inspect.isclass(one), one.__name__.endswith("Error"), one.__name__))
    index = " · ".join(f"[`{one.__name__}`](#{one.__name__.lower()})" for one in public)
    entries = (part for one in public for part in _entry(ast.parse(inspect.getsource(one)).body[0]))
    return "\n\n".join([HEAD.rstrip(), index, *entries]) + "\n"


def _entry(node: ast.ClassDef | ast.FunctionDef, owner: str = "") -> Iterator[str]:
    yield f"{'###' if owner else '##'} `{owner}{node.name}`"
    methods = [one for one in node.body if isinstance(one, ast.FunctionDef) and isinstance(node, ast.ClassDef)]
    if isinstance(node, ast.FunctionDef):
        yield _signature(node.name, node)
    elif not node.name.endswith("Error"):
        yield from (_signature(node.name, one) for one in methods if one.name == "__init__")
    yield from map(_paragraph, ast.get_docstring(node).split("\n\n"))
    for method in methods:
        if not method.name.startswith("_"):
            yield from _entry(method, f"{node.name}.")


def _signature(name: str, node: ast.FunctionDef) -> str:
    is_property = any(ast.unparse(one) == "property" for one in node.decorator_list)
    arguments = "" if is_property else f"({re.sub('^self(, )?', '', ast.unparse(node.args))})"
    result = "" if node.name == "__init__" else f" -> {ast.unparse(node.returns)}"
    # A line breaks only between parameters.
    text = re.sub(r"(?<!,) ", "\0", name + arguments + result)
    return "```text\n" + textwrap.fill(text, 100, subsequent_indent="    ").replace("\0", " ") + "\n```"


def _paragraph(text: str) -> str:
    section = SECTION.fullmatch(text)
    title, body = (section[1], textwrap.dedent(section[2])) if section else ("", text)
    if body.startswith(">>>"):
        return f"```pycon\n{body}\n```"
    if title in ("Args", "Raises"):
        rows = [f"| `{name}` | {' '.join(meaning.split())} |" for name, meaning in ENTRY.findall(body)]
        return "\n".join([f"| {'Parameter' if title == 'Args' else title} | Meaning |", "|---|---|", *rows])
    return f"**{title}:** {body}" if title else body


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
