"""What keeps a release from going live. Each check returns its objections, with the figures.

A release is compared with a *baseline*, not with the last night, so that many small steps cannot add up to a collapse.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from math import hypot

from stereostore.config.operations import Gates
from stereostore.errors import GateError
from stereostore.store.release import Release

Figures = Mapping[str, float]
HIGHEST = ("rows/", "available_items")
LOWEST = ("missing/", "unknown/", "drift/", "lists/short_share")
FIRST = ("lists/distinct_items", "lists/users", "ndcg_at_10", "new_item_ndcg_at_10")
"""Which value of a figure the baseline holds. The best of a noisy figure would be one that no night can meet."""
OF_DEFINITION = ("unknown/", "drift/")
"""Figures that mean something else under another definition."""
NOISE_ERRORS = 2
"""A drop in quality within this many standard errors may be chance, as a small store's figures are noisy."""


def enforce(objections: list[str], release: Release, accept: bool) -> None:
    """Raise a GateError, or with `accept`, note the objections in the release."""
    if objections and not accept:
        advice = "Nothing that is live has changed. Mend the inputs, or if they are right, run again with --accept."
        raise GateError("\n".join(["The release is blocked:", *(f"  {text}" for text in objections), advice]))
    release.notes += [f"Accepted: {text}" for text in objections]


def baseline_for(release: Release, parent: Release | None) -> Figures:
    """What the release must keep up with. A parent of format 1 has no baseline, and so is its own."""
    found = (parent.baseline or next_baseline({}, parent)) if parent else {}
    same = parent is not None and parent.definition_id == release.definition_id
    return {name: value for name, value in found.items() if same or not name.startswith(OF_DEFINITION)}


def next_baseline(baseline: Figures, release: Release) -> dict[str, float]:
    """The baseline once the release is live. An empty one starts anew."""
    updated = dict(baseline)
    for name, value in _measures(release).items():
        if name.startswith(HIGHEST + LOWEST):
            updated[name] = (max if name.startswith(HIGHEST) else min)(value, baseline.get(name, value))
        elif name.startswith(FIRST):
            updated.setdefault(name, value)
    return updated


def on_inputs(release: Release, baseline: Figures, limits: Gates, newest: datetime | None) -> list[str]:
    """Inputs that are empty, much smaller, gone from the config, or stale. `newest` is the latest event's time."""
    found = []
    for table in "items", "users", "interactions", "friends":
        rows, before = release.figures.get(f"rows/{table}"), baseline.get(f"rows/{table}")
        if rows is None:
            found += [f"the config has no {table}, of which the store had {before:,.0f} rows"] if before else []
        elif not rows and table in ("items", "interactions") and before != 0:
            found.append(f"{table} is empty")
        elif before and rows < before * (1 - limits.max_shrink):
            found.append(
                f"{table} fell from {before:,.0f} rows to {rows:,.0f}; gates.max_shrink is {limits.max_shrink}"
            )
    if (days := limits.max_age_days) is not None:
        if newest is None:
            found.append("gates.max_age_days is set, but no interaction has a real time")
        elif (age := (release.date - newest) / timedelta(days=1)) > days:
            found.append(f"the newest interaction is {age:.1f} days old; gates.max_age_days is {days:g}")
    return found


def on_coordinates(release: Release, baseline: Figures, limits: Gates) -> list[str]:
    """Features that have gone missing, unknown or far astray, and a catalogue with little left to offer."""
    found = []
    for name, value in release.figures.items():
        kind, _, rest = name.partition("/")
        (entity, _, feature), before = rest.partition("/"), baseline.get(name, value)
        if kind in ("missing", "unknown") and value - before > limits.max_jump:
            rise = f"rose from {before:.1%} to {value:.1%} of the {entity}s"
            found.append(f"{kind} values of {feature!r} {rise}; gates.max_jump is {limits.max_jump}")
        elif kind == "drift" and value - before > limits.max_drift:
            rise = f"rose from {before:.2f} to {value:.2f}"
            found.append(f"the drift of the {entity}s' {feature!r} {rise}; gates.max_drift is {limits.max_drift:g}")
    available, offered = release.figures["available_items"], baseline.get("available_items")
    if not available and offered != 0:
        found.append("no item is available")
    elif offered:
        found += _narrowed("the available items", offered, available, limits)
    return found


def on_lists(release: Release, parent: Release | None, baseline: Figures, limits: Gates) -> list[str]:
    """Lists that are short or all alike, and validation figures that fell or vanished."""
    now, found = _measures(release), []
    short, before = now.get("lists/short_share", 0), baseline.get("lists/short_share", 1)
    if short - before > limits.max_jump:
        found.append(f"short lists rose from {before:.1%} to {short:.1%}; gates.max_jump is {limits.max_jump}")
    distinct, variety = now.get("lists/distinct_items"), baseline.get("lists/distinct_items")
    if distinct == 0 and (variety or (variety is None and short)):
        found.append("every list is empty")
    elif distinct and variety:
        # With --active-days there can be far fewer lists, and those hold fewer items.
        expected = variety * min(now["lists/users"] / baseline["lists/users"], 1)
        found += _narrowed("the distinct items in the lists", expected, distinct, limits)
    for name in "ndcg_at_10", "new_item_ndcg_at_10":
        drops = [
            _quality_drop(name, earlier, now, limits) for earlier in (baseline, _measures(parent) if parent else {})
        ]
        found += [drop for drop in drops if drop][:1]
    return found


def _quality_drop(name: str, earlier: Figures, now: Figures, limits: Gates) -> str | None:
    if name not in earlier or (name not in now and name.startswith("new_item")):  # a period may have no new items
        return None
    before, value = earlier[name], now.get(name, 0)
    error = hypot(earlier[f"{name}_error"], now.get(f"{name}_error", 0))
    if before - value <= max(limits.max_quality_drop * before, NOISE_ERRORS * error):
        return None
    fall = f"fell from {before:.4f} to {value:.4f}" if name in now else f"was {before:.4f}, and cannot be measured now"
    return f"validation {name} {fall}; gates.max_quality_drop is {limits.max_quality_drop}"


def _narrowed(what: str, before: float, now: float, limits: Gates) -> list[str]:
    if now >= before * (1 - limits.max_narrowing):
        return []
    return [f"{what} fell from {before:,.0f} to {now:,.0f}; gates.max_narrowing is {limits.max_narrowing}"]


def _measures(release: Release) -> dict[str, float]:
    """Format 1 validated in another way. Its figures have no standard error, and are left out."""
    measures = dict(release.figures)
    if listed := measures.get("lists/full", 0) + measures.get("lists/short", 0):
        measures["lists/short_share"] = measures["lists/short"] / listed
    for name, value in release.validation.items():
        if (error := f"{name}_error") in release.validation:
            measures |= {name: value, error: release.validation[error]}
    return measures
