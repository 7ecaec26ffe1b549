"""What keeps a release from going live. Each check returns its objections, with the figures."""

from math import sqrt

from stereostore.errors import GateError
from stereostore.pipeline.context import RunContext
from stereostore.store.release import Release


def enforce(objections: list[str], release: Release, accept: bool) -> None:
    if objections and not accept:
        advice = "Nothing that is live has changed. Mend the inputs, or if they are right, run again with --accept."
        raise GateError("\n".join(["The release is blocked:", *(f"  {text}" for text in objections), advice]))
    release.notes += [f"Accepted: {text}" for text in objections]


def on_inputs(night: RunContext) -> list[str]:
    limits, found = night.config.gates, []
    for table, rows in night.inputs.rows.items():
        before = night.parent.figures.get(f"rows/{table}") if night.parent else None
        if not rows and table in ("items", "interactions") and before != 0:
            found.append(f"{table} is empty")
        elif before and rows < before * (1 - limits.max_shrink):
            found.append(f"{table} fell from {before:,.0f} rows to {rows:,}; gates.max_shrink is {limits.max_shrink}")
    if (days := limits.max_age_days) is not None:
        if night.inputs.newest is None:
            found.append("gates.max_age_days is set, but no interaction has a real time")
        elif (age := (night.release.date - night.inputs.newest).total_seconds() / 86_400) > days:
            found.append(f"the newest interaction is {age:.1f} days old; gates.max_age_days is {days:g}")
    return found


def on_coordinates(night: RunContext) -> list[str]:
    limit, before, found = night.config.gates.max_jump, night.parent.figures if night.parent else {}, []
    same = night.parent and night.parent.definition_id == night.definition.id
    for name, share in night.release.figures.items():
        kind, _, rest = name.partition("/")
        if (kind == "missing" or (kind == "unknown" and same)) and share - before.get(name, 1) > limit:
            entity, _, feature = rest.partition("/")
            rise = f"rose from {before[name]:.1%} to {share:.1%} of the {entity}s"
            found.append(f"{kind} values of {feature!r} {rise}; gates.max_jump is {limit}")
    return found


def on_validation(night: RunContext) -> list[str]:
    """A drop must pass the limit and also two standard errors, since a small store's figures are noisy."""
    limit, ours, found = night.config.gates.max_quality_drop, night.release.validation, []
    theirs = night.parent.validation if night.parent else {}
    for prefix in "", "new_item_":
        name, users = f"{prefix}ndcg_at_10", f"{prefix}validation_users"
        if name in ours and name in theirs:
            before, now = theirs[name], ours[name]
            error = sqrt(sum(f[name] * (1 - f[name]) / 2 / max(f.get(users, 1), 1) for f in (ours, theirs)))
            if before - now > max(limit * before, 2 * error):
                found.append(
                    f"validation {name} fell from {before:.4f} to {now:.4f}; gates.max_quality_drop is {limit}"
                )
    return found
