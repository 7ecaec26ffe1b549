"""What differs between two definitions, in words."""

from collections.abc import Mapping

from stereostore.stereotypes.definition import Definition
from stereostore.stereotypes.feature import Stereotype

SHOWN = 8
MAX_SPELT_OUT = 12
"""A group with more labels is shown by its name."""


def differences(old: Definition, new: Definition, shares: Mapping[tuple[str, int], float]) -> list[str]:
    """`shares` holds the share of the population on each old coordinate, by entity and index."""
    if old.id == new.id:
        return [f"Definition {new.id} is the live one: nothing would move."]
    lines = [f"From definition {old.id} to {new.id}:"]
    for entity, before in old.encoders.items():
        after = new.encoders[entity]
        was, will = (
            {(name, _meaning(one)): (index, one) for index, (name, one) in enumerate(encoder.columns("stereotypes"))}
            for encoder in (before, after)
        )
        for name in sorted({*before.features, *after.features}):
            kept = [key for key in was if key[0] == name and key in will]
            going = sorted(
                ((shares[entity, i], one) for key, (i, one) in was.items() if key[0] == name and key not in will),
                key=lambda pair: -pair[0],
            )
            coming = [one for key, (_, one) in will.items() if key[0] == name and key not in was]
            state = "is new; " if name not in before.features else "goes; " if name not in after.features else ""
            moved = sum(was[key][0] != will[key][0] for key in kept)
            lines.append(
                f"{entity} feature {name!r}: {state}{len(kept)} stereotypes keep their meaning "
                f"({moved} at another index), {len(going)} go and {len(coming)} are new"
            )
            lines += _some([f"  goes: {_words(one)} ({share:.1%} of the {entity}s)" for share, one in going])
            lines += _some([f"  new: {_words(one)}" for one in coming])
        if before.names("raw") != after.names("raw"):
            lines.append(
                f"The {len(before.names('raw'))} raw {entity} columns become {len(after.names('raw'))} others."
            )
    return lines


def _meaning(one: Stereotype) -> Stereotype | frozenset[str]:
    return one._replace(parent=None) if one.labels is None else frozenset(one.labels)


def _words(one: Stereotype) -> str:
    return ", ".join(one.labels) if one.labels and len(one.labels) <= MAX_SPELT_OUT else one.name


def _some(lines: list[str]) -> list[str]:
    return lines if len(lines) <= SHOWN else [*lines[:SHOWN], f"  and {len(lines) - SHOWN} more"]
