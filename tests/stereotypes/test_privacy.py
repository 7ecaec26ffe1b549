import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereostore.config.features import CategorySpec, LabelsSpec, LocationSpec, NumberSpec, TextSpec
from stereostore.stereotypes import Definition, discover, evidence, privacy, rows

SPECS = {
    "town": CategorySpec(),
    "clubs": LabelsSpec(min_count=1),
    "age": NumberSpec(),
    "home": LocationSpec(columns=("lat", "lon")),
    "bio": TextSpec(encoder="none", min_count=1),
}
NOBODY = discover({}, pa.table({}))
SECRETS = ["Ultima", "Illuminati", "Rosicrucian", "117.25", "78.2232", "15.6267", "xylophon"]


@pytest.fixture(scope="module")
def users():
    """The first user is like no other. The next two share a town."""
    random = np.random.default_rng(0)
    usual = {
        "town": ["Twinsburg"] * 2 + random.choice(["Leeds", "York"], 97).tolist(),
        "clubs": [random.choice(["chess", "golf", "judo"], 2, replace=False).tolist() for _ in range(99)],
        "age": random.integers(18, 70, 99).astype(float).tolist(),
        "home": random.normal([53, -1], 0.5, (99, 2)).tolist(),
        "bio": [" ".join(random.choice(["cats", "dogs", "tea", "hills", "jazz"], 3)) for _ in range(99)],
    }
    own = ["Ultima", ["Illuminati", "Rosicrucian"], 117.25, [78.22321, 15.62671], "xylophones"]
    return pa.table({name: [first, *rest] for first, (name, rest) in zip(own, usual.items(), strict=True)})


def tables(definition):
    found = [
        definition.describe(),
        definition.column_names(),
        evidence.correlations(definition),
        evidence.modes(definition),
    ]
    stamped = [table.append_column("definition_id", pa.repeat(definition.id, len(table))) for table in found]
    return dict(zip(privacy.TABLES, stamped, strict=True))


def leaked(*parts):
    text = " ".join(str(part.to_pylist() if isinstance(part, pa.Table) else part) for part in parts)
    return [secret for secret in [*SECRETS, "Twinsburg"] if secret in text]


def test_a_new_definition_holds_no_value_of_a_few_users(users):
    definition = Definition(NOBODY, discover(SPECS, users, private=True))
    assert not leaked(definition.json, definition.user.notes, *tables(definition).values())
    assert "town: (rare values), because" in " ".join(
        definition.user.reasons(definition.user.encode(users[:1]).view("both").indices)
    )
    assert privacy.scrub(definition, [rows.vectors(definition.user, users)]) is definition
    assert privacy.scrub(definition, None) is definition


@given(st.lists(st.floats(-1e300, 1e300) | st.integers(0, 3).map(float), max_size=40))
def test_private_numbers_have_rising_edges_and_no_rare_extreme(values):
    table = pa.table({"x": pa.array(values, pa.float64())})
    encoder = discover({"x": NumberSpec()}, table, private=True)
    number = encoder.features["x"]
    assert number.edges == sorted(set(number.edges))
    assert np.isfinite(encoder.encode(table).raw.data).all()
    assert Definition.from_json(Definition(NOBODY, encoder).json).user == encoder
    if number.seen and values.count(top := max(values)) < 5 and top - sorted(set(values))[-2] > 1e-6 * max(abs(top), 1):
        assert top not in [*number.edges, *number.deciles, *number.bulk]


def test_scrubbing_removes_a_forgotten_users_values_and_moves_no_column(users):
    old = Definition(NOBODY, discover(SPECS, users))
    before = tables(old)
    assert leaked(old.json) == [*SECRETS, "Twinsburg"]
    remaining = rows.vectors(old.user, users[1:])
    new = privacy.scrub(old, remaining.to_batches(40))
    after = {name: privacy.scrub_table(name, table, {old.id: new}) for name, table in before.items()}
    assert not leaked(new.json, *after.values())
    assert Definition.from_json(new.json).id == old.id
    assert new.salt("user") != old.salt("user")
    assert after["stereotypes"]["index"] == before["stereotypes"]["index"]
    assert after["column_names"]["name"].to_pylist() == new.user.names("both")
    again = rows.vectors(new.user, users[1:])
    assert again["indices"].to_pylist() == remaining["indices"].to_pylist()
    flags = [
        [set(row) - {0} for row in one["raw_indices"].to_pylist()] for one in (again, remaining)
    ]  # 0 is scaled age
    assert flags[0] == flags[1]
    assert privacy.scrub(new, [remaining]) is new


def test_a_value_goes_once_its_last_users_are_forgotten(users):
    definition = Definition(NOBODY, discover({"town": CategorySpec()}, users, private=True))
    remaining = users.filter(pa.compute.field("town") != "York")
    scrubbed = privacy.scrub(definition, [rows.vectors(definition.user, remaining)])
    assert set(scrubbed.user.features["town"].vocabulary) == {"Leeds", "(removed)"}
    assert scrubbed.salt("user") == definition.id


def test_a_definition_with_no_coordinates_is_scrubbed_too(users):
    assert not leaked(privacy.scrub(Definition(NOBODY, discover(SPECS, users)), None).json)


def test_notes_that_quote_a_user_value_are_dropped():
    kept = [
        "items: tags: 1 labels on fewer than 2 rows were left out, such as 'x'",
        "users: town: 3 rare values were pooled",
    ]
    quoting = ["users: clubs: 1 labels on fewer than 2 rows were left out, such as 'Illuminati'"]
    assert privacy.scrub_notes(kept + quoting) == kept
