"""What a sample of a table says about its columns. Only `init` guesses, and a person reads the result."""

import re
from collections import Counter
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from stereostore.config.features import DEFAULT_ENCODER, CategorySpec, LabelsSpec, NumberSpec
from stereostore.errors import InputError
from stereostore.values import parse
from stereostore.values.fields import DECIMAL_COMMA, is_list, is_text

ROLES = {
    "item": r"(\w+ )?(item|product|movie|film|article|book|track|song|place|venue|location|stock|sku|asin|isbn|iid"
    r"|handle)( id| code| no| number)?",
    "user": r"(\w+ )?(user|customer|reviewer|member|visitor|client|account|uid)( pseudo)?( id| code| no| number)?",
    "friend": r"(friend|follower|followee|fid)( id)?",
    "order": r"(invoice|order|basket|session|transaction|event)( id| no| number)?",
    "rating": r"rating|ratings|stars|overall|score",
    "weight": r"weight|visits|plays|play count|(\w+ )?quantity|qty|count",
    "timestamp": r"(\w+ )*(timestamp|time|date|datetime|ts|at)|position",
    "event": r"(event|action|behaviou?r|interaction)( type| name)?",
    "available": r"(is )?(available|in stock)|availability",
    "variant_of": r"parent( id| sku)?|item group id",
    "listed_at": r"(date )?(launch(ed)?|listed|created|added|published)( at| on| date)?",
    "title": r"((item|product|movie|film|article|book|track|song) )?(title|name)",
    "latitude": r"(\w+ )?(latitude|lat)",
    "longitude": r"(\w+ )?(longitude|lon|lng|long)",
}
"""The usual names of each kind of column, as `words` spells them."""

EVENTS = {
    "remove": {"weight": 0, "hides": False},
    "return|refund|cancel": {"undoes": True},
    "view|click|impression|select": {"weight": 0.2, "hides": False},
    "cart|wish|checkout": {"weight": 0.5, "hides": False},
}
"""A first meaning for an event, by a word in its name."""

IDENTIFIER = (
    r".*\b(id|ids|uuid|guid|key|sku|asin|isbn|ean|upc|gtin|url|link|images?|videos?|email|phone|zip|postcode)\b.*"
)
_PROSE = rf"{ROLES['title']}|(\w+ )?(description|plot|summary|synopsis|abstract|overview|headline)|body( html)?"
_CODE = r"(.* )?(id|code|category|type|occupation|gender|brand|country|region|segment)"
_BEHAVIOUR = r".*\b(also|similar|bought|rank|popularity|bestseller)\b.*"
_OUTCOME = (
    r"(?!(age|content|energy|safety|ip|power) rating)"
    r".*\b(vote[sd]?|ratings?|reviews?|likes|views|clicks|plays|visits|downloads|followers|sales|sold|orders|purchases"
    r"|gross|revenue|score|stars|updated|modified)\b.*"
)
_TOPICAL = r".*\b(tags?|keywords?|categor(y|ies)|genres?|topics?|subjects?|themes?)\b.*"
_NUMERIC_DATE = re.compile(r"\d\d?([-/.])\d\d?\1(\d{4}|\d\d)(?:( )\d\d?:\d\d(:\d\d)?( [AP]M)?)?")

# Rough shares, for a draft that a person reads.
NEARLY_ALL, NEARLY_NONE = 0.8, 0.02
MAX_DISTINCT = 0.7
"""Past this share of distinct values, a column holds names and not categories."""
MIN_LABELS_PER_ROW = 1.15
"""A mark that divides the values into fewer pieces than this is only punctuation."""
MANY_LABELS = 200
"""From this many labels on, co-occurrence alone leaves most of them ungrouped."""
MIN_FLAGS = 3
"""This many true-or-false columns are drafted as one feature of labels."""
PROSE_WORDS = 5
"""A column whose values have more words than this, on average, is free text."""


def words(name: str) -> str:
    """movieId, movie_id and Movie ID all give "movie id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def named(pattern: str, names: list[str]) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, words(name))]


def date_formats(column: pa.Array) -> list[str]:
    """For dates such as 01/02/2024: the formats, with the day or the month first, that read all of them."""
    texts = column.drop_null().unique().to_pylist() if is_text(column) else []
    if not (texts and (match := _NUMERIC_DATE.fullmatch(texts[0]))):
        return []
    mark, year, clock, seconds, half = match.groups()
    time = f" {'%I' if half else '%H'}:%M{':%S' if seconds else ''}{' %p' if half else ''}" if clock else ""
    formats = [mark.join([*order, "%Y" if len(year) == 4 else "%y"]) + time for order in (("%d", "%m"), ("%m", "%d"))]
    return [each for each in formats if not parse("", NumberSpec(date_format=each), [column]).faults.any()]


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
    if len(flags) >= MIN_FLAGS:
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
    if is_list(column) and pa.types.is_floating(column.type.value_type):
        lengths = pc.list_value_length(column).drop_null().unique()
        return {"type": "vector"} if len(lengths) == 1 else "lists of numbers that differ in length"
    try:
        whole = parse(name, LabelsSpec(), [column]).values.drop_null()
    except InputError:
        return "nested or binary data; a field of it can be named, as in `column: details.brand`"
    if len(whole) <= NEARLY_NONE * len(column):
        return "empty, or nearly"
    number = {} if is_list(column) else _number(column)
    if named(_BEHAVIOUR, [name]) or (number and named(_OUTCOME, [name])):
        return f"it comes from past activity, so a new {entity} would not have it yet"
    counts = Counter(whole.flatten().to_pylist())
    if len(counts) == 1 and len(whole) == len(column):
        return "the same in every row"
    if named(IDENTIFIER, [name]) and not (named(_CODE, [name]) and _repeats(counts)):
        return "an identifier, an address or a link"
    if entity == "item" and named(_PROSE, [name]) and not number:
        return {"type": "text"}
    if number and not named(_CODE, [name]):
        return number
    if len(formats := date_formats(column)) > 1:
        return (
            f"dates whose day and month may be in either order; add it as a number with `date_format: '{formats[0]}'`"
        )
    if formats:
        return {"type": "number", "date_format": formats[0]}
    guess, counts = _nominal(column, counts, several=pc.max(pc.list_value_length(whole)).as_py() > 1)
    if any(text.startswith(("http://", "https://", "{")) for text in counts):
        return "links, or nested data"
    if sum(len(text.split()) * count for text, count in counts.items()) > PROSE_WORDS * counts.total():
        return {"type": "text"} if entity == "item" else "free text"
    if guess["type"] == "labels" and len(counts) >= MANY_LABELS and _are_words(name, counts):
        guess["encoder"] = DEFAULT_ENCODER
    return guess if _repeats(counts) else "its values hardly repeat, as with names"


def _are_words(name: str, labels: Counter) -> bool:
    """Whether nearly all are words that an encoder knows. Codes have digits, and people's names have capitals."""
    topical = named(_TOPICAL, [name])
    plain = sum(not re.search(r"\d", label) and bool(topical or label.islower()) for label in labels)
    return plain > NEARLY_ALL * len(labels)


def _number(column: pa.Array) -> dict:
    """The spec if nearly all the values are numbers or dates, and otherwise nothing."""
    if pa.types.is_boolean(column.type):
        return {}
    values, faults = parse("", NumberSpec(), [column])
    spec = {"type": "number"}
    if commas := (faults == DECIMAL_COMMA).sum():
        spec["decimal"] = "," if commas > NEARLY_NONE * len(column) else "."
        values, faults = parse("", NumberSpec.model_validate(spec), [column])
    read = len(values) - values.null_count
    return spec if read > NEARLY_ALL * (read + (faults > 0).sum()) else {}


def _nominal(column: pa.Array, counts: Counter, *, several: bool) -> tuple[dict, Counter]:
    """The spec of labels or of a category, and the counts of its values."""
    spec = {"type": "labels" if several or is_list(column) else "category"}
    if is_text(column) and not several:
        for separator in "|;,":
            lists = parse("", LabelsSpec(separator=separator), [column]).values.drop_null().to_pylist()
            pieces = Counter(chain.from_iterable(lists))
            pairs = separator != "|" and sum(len(labels) == 2 for labels in lists) > NEARLY_ALL * len(lists)
            if pieces.total() > MIN_LABELS_PER_ROW * counts.total() and not pairs:  # "Lyon, France" is one value
                return {"type": "labels", "separator": separator}, pieces
    return spec, counts


def _repeats(counts: Counter) -> bool:
    return len(counts) <= MAX_DISTINCT * counts.total()
