"""The manual is true: its links resolve, its reference is whole, and its examples run."""

import doctest
import importlib
import re
import runpy
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest

import stereostore
from product.manual import ROOT, follow
from stereostore.commands import COMMANDS
from stereostore.config import Config
from stereostore.store.release import KEYS, PRIVATE

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT / "lib").with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("lib/stereostore/**/*.py"))
    if ">>> " in path.read_text("utf-8")
]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.S | re.M)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def assert_outputs_are_shown(results):
    """Scores and ids vary between machines, so only the words that open each output must be the same."""
    for block, printed in results:
        if block["shown"] is not None:
            shown, found = (re.findall(r"\b[a-zA-Z_]{2,}\b", text)[:3] for text in (block["shown"], printed))
            assert shown, block["code"]
            assert shown == found, block["code"]


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    readme = prose(ROOT / "README.md")
    assert not [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme]


def test_the_reference_names_every_command_option_table_and_top_key():
    text = prose(ROOT / "docs/reference.md")
    options = [flag for command in COMMANDS.values() for flag, _ in command.arguments if flag.startswith("--")]
    names = [*COMMANDS, *(KEYS.keys() - PRIVATE), *Config.model_fields]
    assert not [name for name in names if not re.search(rf"`{name}\b", text)]
    assert not [option for option in options if option not in text]


def test_the_python_reference_is_current():
    written = runpy.run_path(str(ROOT / "docs/make_python.py"))["page"]()
    assert (ROOT / "docs/python.md").read_text("utf-8") == written, "Run: python docs/make_python.py"


@pytest.fixture(scope="module")
def readme(spark, tmp_path_factory):
    """The demo's folder, and the outputs of the README's blocks, which made it."""
    with chdir(folder := tmp_path_factory.mktemp("readme")):
        return folder / "stereostore-demo", follow(ROOT / "README.md")


@pytest.mark.slow
def test_the_readme(readme):
    folder, results = readme
    assert_outputs_are_shown(results)
    assert len(stereostore.Reader(folder / "config.yml").table("recommendations")) == 30_000


@pytest.mark.slow
@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_in_docstrings(module, readme):
    with chdir(readme[0]):
        assert not doctest.testmod(importlib.import_module(module), extraglobs={"stereostore": stereostore}).failed


@pytest.mark.slow
def test_the_tutorial(spark, tmp_path):
    with chdir(tmp_path):
        assert_outputs_are_shown(follow(ROOT / "docs/tutorial.md"))
    lists = pd.read_csv(tmp_path / "lists.csv")
    assert lists.title.notna().all()
    assert len(lists) == 10 * pd.read_csv(tmp_path / "orders.csv").user_id.nunique()
    assert (tmp_path / "backtest/report.html").exists()


@pytest.mark.slow
def test_the_tutorial_of_the_first_release_still_runs(spark, tmp_path):
    """The page is a frozen copy, which never changes."""
    with chdir(tmp_path):
        follow(Path(__file__).with_name("tutorial-0.1.md"))
    assert len(pd.read_parquet(tmp_path / "lists.parquet")) == 4000
