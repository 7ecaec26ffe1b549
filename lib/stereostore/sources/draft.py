"""A first config, drafted from samples of the tables."""

import os
import re
import textwrap
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import yaml
from pyspark.sql import SparkSession

from stereostore.config.features import DEFAULT_ENCODER, CategorySpec, LabelsSpec, NumberSpec
from stereostore.errors import InputError
from stereostore.sources.guesses import EVENTS, IDENTIFIER, NEARLY_ALL, ROLES, date_formats, features, named, words
from stereostore.sources.metadata import AVAILABILITY
from stereostore.sources.paths import is_local
from stereostore.sources.sample import SAMPLE_ROWS, sample
from stereostore.values import parse
from stereostore.values.fields import is_list
from stereostore.values.numbers import quantities

MAX_EVENTS = 30
"""A column with more values than this does not hold kinds of event."""
MAX_LISTED = 12
SURE = 2
"""What a column scores for a name such as `customer`, and loses for another role's name. `id` adds 1."""
MIN_JOINED = 0.5
"""Two id columns join if one holds over this share of the log's values."""


class Draft:
    """The first rows of a table, and the section of the config that grows from them."""

    def __init__(self, spark: SparkSession, key: str, location: str | Path, folder: Path) -> None:
        self.key, self.comments, self.taken = key, list[str](), set[str]()
        place, self.section, self.columns = sample(spark, key, str(location))
        self.values = cache(self._values)
        if is_local(place.address):
            near = Path(place.address).is_relative_to(folder.parent) and folder.parent != folder.parent.parent
            self.section["source"] = os.path.relpath(place.address, folder) if near else place.address
        if "columns" in self.section:
            self.comments.append("The file has no header. Name its columns, and check the part that each was given.")

    def free(self, lists: bool = False) -> list[str]:
        """The columns that have no part yet and could be an id or a measure."""
        names = [name for name, column in self.columns.items() if not pa.types.is_binary(column.type)]
        flat = [name for name in names if not pa.types.is_nested(self.columns[name].type)]
        nested = [name for name in names if lists and is_list(self.columns[name]) and named(IDENTIFIER, [name])]
        return [name for name in flat + nested if name not in self.taken]

    def _values(self, name: str) -> set[str]:
        return set(parse(name, LabelsSpec(), [self.columns[name]]).values.flatten().to_pylist())

    def take(self, key: str, candidates: list[str]) -> None:
        if candidates:
            self.section[key] = candidates[0]
            self.taken.add(candidates[0])

    def id_candidates(self, role: str) -> dict[str, int]:
        """How surely each free column's name says that it holds these ids: under 0, it says that it does not."""
        if not (free := self.free(lists=self.key == "interactions")):
            raise InputError(f"{self.key}: no column is left for the {role}, among {', '.join(self.columns)}.")
        others = "|".join(pattern for other, pattern in ROLES.items() if other != role)

        def sureness(name: str) -> int:
            own = named(ROLES[role], [name]) or (words(name) == "id" and self.key in ("items", "users"))
            return (SURE if own else -SURE if named(others, [name]) else 0) + len(
                named(IDENTIFIER + "|.* code", [name])
            )

        return {name: sureness(name) for name in free}

    def take_id(self, key: str, role: str) -> None:
        """Choose an id column by its name, and among equals by its number of values or else by its position."""
        candidates = self.id_candidates(role)
        best = max(candidates, key=lambda name: (candidates[name], key == "id" and len(self.values(name))))
        self.take(key, [best])
        if candidates[best] < SURE:
            self.comments.append(f"Check `{key}`: no column's name says that it holds the {role}'s id.")

    def take_joined_ids(self, role: str, log: "Draft") -> None:
        """Choose this table's id column and the log's, preferring two that hold the same values."""
        own, logged = self.id_candidates(role), log.id_candidates(role)
        one_file = self.section["source"] == log.section["source"]
        pairs = [(name, name) for name in own if name in logged] if one_file else list(product(own, logged))

        def shared(left: str, right: str) -> float:
            return len(self.values(left) & log.values(right)) / max(len(log.values(right)), 1)

        def rank(pair: tuple[str, str]) -> tuple:
            left, right = pair
            is_key = own[left] >= SURE or len(self.values(left)) > NEARLY_ALL * len(self.columns[left])
            joins = is_key and min(own[left], logged[right]) >= 0 and shared(left, right) > MIN_JOINED
            return joins, own[left] + logged[right] + (words(left) == words(right) != "id"), shared(left, right)

        left, right = max(pairs or product(own, logged), key=rank)
        self.take("id", [left])
        log.take(role, [right])
        if not shared(left, right):
            self.comments.append(f"Check `id`: in these rows, none of its values is in the log's `{role}`, {right}.")
        elif min(own[left], logged[right]) < SURE:
            self.comments.append(f"Check `id` and the log's `{role}`: their values agree, but their names are unclear.")

    def take_time(self, key: str, candidates: list[str]) -> None:
        """The first candidate that holds times, with its format."""
        for name in candidates:
            formats = date_formats(self.columns[name])
            values, dated, faults = quantities(NumberSpec(), self.columns[name])
            if formats or dated.any() or (key == "timestamp" and not (faults > 0).any() and np.isfinite(values).any()):
                self.take(key, [name])
                if len(formats) == 1:
                    self.section["date_format"] = formats[0]
                elif formats:
                    self.comments.append(f"Add `date_format`: {name} reads as both '{formats[0]}' and '{formats[1]}'.")
                return

    def describe_entities(self, entity: str, log: "Draft | None") -> None:
        reasons: dict[str, str] = {}
        if log and log.section["source"] == self.section["source"]:
            self.taken |= log.taken
            reasons = self._one_row_each(entity)
        if entity == "item":
            flags = named(ROLES["available"], self.free()) + named("(is )?published", self.free())
            self.take("available", [name for name in flags if {*map(str.lower, self.values(name))} <= {*AVAILABILITY}])
            self.take("variant_of", named(ROLES["variant_of"], self.free()))
            self.take_time("listed_at", named(ROLES["listed_at"], self.free()))
        specs, left_out = features({name: c for name, c in self.columns.items() if name not in self.taken}, entity)
        texts = [name for name, spec in specs.items() if spec["type"] == "text"]
        if titles := named(ROLES["title"], texts) or named("description", texts):
            self.section["display"] = titles[:1]
        self.section["features"] = specs
        if texts or any("encoder" in spec for spec in specs.values()):
            self.comments.append(
                f"The first run downloads {DEFAULT_ENCODER}. `encoder: none` on a feature does without."
            )
        reasons |= left_out
        for reason in dict.fromkeys(reasons.values()):
            self.comments.append(f"Left out {_some([name for name in reasons if reasons[name] == reason])}: {reason}.")

    def _one_row_each(self, entity: str) -> dict[str, str]:
        """Of a log that also holds the metadata, keep each id's first row, and the columns that go with the id."""
        ids = parse("", LabelsSpec(), [self.columns[self.section["id"]]]).values
        ids = pc.binary_join(ids, " ").fill_null("").to_numpy(zero_copy_only=False)
        first = np.unique(ids, return_index=True)[1]
        varying = []
        for name in self.free():
            pairs = set(zip(ids, parse(name, CategorySpec(), [self.columns[name]]).values.to_pylist(), strict=True))
            varying += [name] if NEARLY_ALL * len(pairs) > len(first) else []
        self.taken.update(varying)
        self.columns = {name: column.take(first) for name, column in self.columns.items()}
        return dict.fromkeys(varying, f"it varies between the rows of one {entity}")

    def describe_measures(self) -> None:
        typed = [name for name in self.free() if pa.types.is_temporal(self.columns[name].type)]
        names = named(ROLES["timestamp"], self.free())
        self.take_time("timestamp", [name for name in names if name in typed] + typed + names)
        for role in "rating", "weight":
            self.take(role, [name for name in named(ROLES[role], self.free()) if _readable(self.columns[name])])
        self.take(
            "event", [name for name in named(ROLES["event"], self.free()) if len(self.values(name)) <= MAX_EVENTS]
        )
        if event := self.section.get("event"):
            self.section["events"] = {
                name: next((EVENTS[word] for word in EVENTS if re.search(word, name.lower())), {})
                for name in sorted(self.values(event))
            }
            self.comments.append("Check `events`: each meaning is a guess from its name.")
        if rest := self.free():
            self.comments.append(f"Not used: {_some(rest)}. One may be a `rating`, `weight`, `timestamp` or `event`.")

    def yaml(self) -> str:
        lines = [f"{self.key}:"]
        for key, value in self.section.items():
            if key in ("features", "events") and value:
                lines += [f"  {key}:", *(f"    {_flow(name)}: {_flow(spec)}" for name, spec in value.items())]
            else:
                lines.append(f"  {key}: {_flow(value)}")
        for comment in self.comments:
            printable = "".join(letter if letter.isprintable() else " " for letter in comment)
            lines += textwrap.wrap(printable, 118, initial_indent="  # ", subsequent_indent="  #   ")
        return "\n".join(lines)


def draft_config(
    spark: SparkSession,
    items: str | Path,
    interactions: str | Path | None = None,
    users: str | Path | None = None,
    friends: str | Path | None = None,
    *,
    folder: str | Path,
) -> str:
    """YAML for a config file in `folder`. The tables' paths are taken from the working folder."""
    given = {"items": items, "users": users, "interactions": interactions, "friends": friends}
    drafts = {key: Draft(spark, key, place, Path(folder).resolve()) for key, place in given.items() if place}
    log = drafts.get("interactions")
    for role in "user", "item":
        entities = drafts.get(f"{role}s")
        if entities and log:
            entities.take_joined_ids(role, log)
        elif table := entities or log:
            table.take_id("id" if entities else role, role)
    if log:
        log.describe_measures()
    for role in "user", "item":
        if entities := drafts.get(f"{role}s"):
            entities.describe_entities(role, log)
    for role in ("user", "friend") if friends else ():
        drafts["friends"].take_id(role, role)
    head = f"# Drafted from the first {SAMPLE_ROWS:,} rows of each table. `stereostore check` reads them all."
    return "\n".join([head, "store: ./store", *(draft.yaml() for draft in drafts.values())]) + "\n"


def _readable(column: pa.Array) -> bool:
    values, faults = parse("", NumberSpec(), [column])
    return not (faults > 0).any() and values.null_count < len(values)


def _flow(value: object) -> str:
    text = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, sort_keys=False, width=10**9)
    return text.strip()[1:-1]


def _some(names: list[str]) -> str:
    return ", ".join(names[:MAX_LISTED]) + (f" and {len(names) - MAX_LISTED} more" if names[MAX_LISTED:] else "")
