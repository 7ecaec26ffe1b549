"""What a sample of a table says about its columns. Only `init` guesses, and a person reads the result."""

import re
from collections import Counter
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from stereostore.config.features import CategorySpec, LabelsSpec, NumberSpec
from stereostore.errors import InputError
from stereostore.values import parse
from stereostore.values.fields import DECIMAL_COMMA, is_list, is_text

ROLES = {
    "item": r"(parent )?(item|product|movie|film|article|book|track|song|place|venue|location|sku|asin|isbn|iid)( id)?",
    "user": r"(user|customer|reviewer|member|visitor|client|account|uid)( id)?",
    "friend": r"(friend|follower|followee|fid)( id)?",
    "rating": r"rating|ratings|stars|overall|score",
    "weight": r"weight|visits|plays|play count|quantity|count",
    "timestamp": r"(unix |event |review )*(timestamp|time|date|datetime|ts)|(\w+ )?at|position",
    "available": r"(is )?(available|in stock)",
    "latitude": r"(\w+ )?(latitude|lat)",
    "longitude": r"(\w+ )?(longitude|lon|lng|long)",
}
"""The usual names of each kind of column, as `words` spells them."""

IDENTIFIER = r".*\b(id|ids|uuid|guid|key|sku|asin|isbn|ean|upc|url|link|images?|videos?|email|phone|zip|postcode)\b.*"
_CODE = r"(.* )?(id|code|category|type|occupation|gender|brand|country|region|segment)"
_BEHAVIOUR = r".*\b(also|similar|bought|rank|popularity|bestseller)\b.*"
_OUTCOME = (
    r".*\b(vote[sd]?|ratings?|reviews?|likes|views|clicks|plays|visits|downloads|followers|sales|sold|orders|purchases"
    r"|gross|revenue|score|stars|updated|modified)\b.*"
)


def words(name: str) -> str:
    """movieId, movie_id and Movie ID all give "movie id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def named(pattern: str, names: list[str]) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, words(name))]


def distinct_share(column: pa.Array) -> float:
    return len(column.drop_null().unique()) / max(len(column), 1)


def features(columns: dict[str, pa.Array], entity: str) -> tuple[dict[str, dict], dict[str, str]]:
    """The specs of the usable columns, and for each other column why it is left out."""
    specs: dict[str, dict] = {}
    names = list(columns)
    point = [found[0] for role in ("latitude", "longitude") if (found := named(ROLES[role], names))]
    if len(point) == 2:
        comma = any(_number(columns[name]).get("decimal") for name in point)
        specs[_free("location", names)] = {"type": "location", "columns": point} | ({"decimal": ","} if comma else {})
        names = [name for name in names if name not in point]
    guesses = {name: _guess(name, columns[name], entity) for name in names}
    flags = [name for name in names if isinstance(guesses[name], dict) and _is_flag(columns[name])]
    if len(flags) >= 3:
        specs[_free("flags", names)] = {"type": "labels", "flags": flags}
        guesses = {name: guess for name, guess in guesses.items() if name not in flags}
    specs |= {name: guess for name, guess in guesses.items() if isinstance(guess, dict)}
    return specs, {name: guess for name, guess in guesses.items() if isinstance(guess, str)}


def _free(name: str, taken: list[str]) -> str:
    return _free(f"{name}_", taken) if name in taken else name


def _is_flag(column: pa.Array) -> bool:
    if is_list(column):
        return False
    values = parse("", CategorySpec(lowercase=True), [column]).values.drop_null().unique().to_pylist()
    return set(values) <= {"0", "1", "true", "false", "yes", "no"}


def _guess(name: str, column: pa.Array, entity: str) -> dict | str:
    """A spec, or the reason for none."""
    try:
        whole = parse(name, LabelsSpec(), [column]).values.drop_null()
    except InputError:
        return "nested or binary data; a field of it can be named, as in `column: details.brand`"
    if len(whole) <= len(column) // 50:
        return "empty, or nearly"
    number = {} if is_list(column) else _number(column)
    if named(_BEHAVIOUR, [name]) or (number and named(_OUTCOME, [name])):
        return f"it comes from past activity, so a new {entity} would not have it yet"
    counts = Counter(whole.flatten().to_pylist())
    if len(counts) == 1 and len(whole) == len(column):
        return "the same in every row"
    if named(IDENTIFIER, [name]) and not (named(_CODE, [name]) and _repeats(counts)):
        return "an identifier, an address or a link"
    if number and not named(_CODE, [name]):
        return number
    if all(re.fullmatch(r"\d\d?[-/.]\d\d?[-/.]\d{2,4}( .*)?", text) for text in counts):
        return "dates whose order of day and month is not known; add it as a number with `date_format: '%d/%m/%Y'`"
    return _text(column, counts, several=pc.max(pc.list_value_length(whole)).as_py() > 1)


def _number(column: pa.Array) -> dict:
    """The spec if nearly all the values are numbers or dates, and otherwise nothing."""
    if pa.types.is_boolean(column.type):
        return {}
    values, faults = parse("", NumberSpec(), [column])
    spec = {"type": "number"}
    if commas := (faults == DECIMAL_COMMA).sum():
        spec["decimal"] = "," if commas > 0.02 * len(column) else "."
        values, faults = parse("", NumberSpec.model_validate(spec), [column])
    return spec if len(values) - values.null_count > 4 * (faults > 0).sum() else {}


def _text(column: pa.Array, counts: Counter, *, several: bool) -> dict | str:
    spec = {"type": "labels" if several or is_list(column) else "category"}
    if is_text(column) and not several:
        for separator in "|;,":
            lists = parse("", LabelsSpec(separator=separator), [column]).values.drop_null().to_pylist()
            pieces = Counter(chain.from_iterable(lists))
            two_parts = separator != "|" and sum(len(labels) == 2 for labels in lists) > 0.9 * len(
                lists
            )  # Lyon, France
            if pieces.total() > 1.15 * counts.total() and not two_parts:
                spec, counts = {"type": "labels", "separator": separator}, pieces
                break
    if sum(len(text.split()) * count for text, count in counts.items()) > 5 * counts.total():
        return "free text"
    if any(text.startswith(("http://", "https://", "{")) for text in counts):
        return "links, or nested data"
    return spec if _repeats(counts) else "its values hardly repeat, as with names and free text"


def _repeats(counts: Counter) -> bool:
    return len(counts) <= 0.7 * counts.total()
