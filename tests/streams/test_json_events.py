import json
import math
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_logit import Schema
from stream_logit.features.field_types import MAX_FIELDS
from stream_logit.streams.contract import MAX_RECORD_BYTES
from stream_logit.streams.decoding.events import EventDecoder
from tests.streams.reading import Reading

NEW_YEAR = 1704067200.0  # 2024-01-01 in UTC


def decode(events, decoder=None, multiclass=False, **fields):
    decoder = decoder or EventDecoder(Schema(**fields), multiclass=multiclass)
    records = [e if e is None or isinstance(e, bytes) else json.dumps(e).encode() for e in events]
    return Reading().add(decoder.decode("t/0", range(len(records)), records))


def column(values, **fields):
    return decode([{"x": value} for value in values], **fields)


def test_roles_are_never_features_whatever_their_case():
    event = {" Label": "yes", "ID": 7, "W": "2", "at": 1e9, "junk": [[1]], "a": 1.5, "weight": 80}
    (row,) = decode([event], weight="w", time="AT", ignore=("JUNK", "at.HOUR")).rows
    assert row == (0, {"a": 1.5, "weight": 80, "AT.weekday": "Sun"}, 1.0, "7", 2.0, 1e9)


def test_dotted_names_reach_into_nested_objects():
    event = {"user": {"zip": 90210, "age": "41", "name": "x"}, "outcome": {"clicked": True}}
    fields = {"label": "outcome.clicked", "ignore": ("user.name",), "categorical": ("user.zip",)}
    reading = decode([event], **fields)
    assert reading.features == [{"user.zip": "90210", "user.age": 41.0}]
    assert reading.labels == [1.0]
    reading = decode([event], label="outcome.clicked", ignore=("outcome", "user"))
    assert (reading.features, reading.labels) == ([{}], [1.0])


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (b'{"a": 1', "malformed"),
        (b"", "malformed"),
        (b"\0\0\0\0\7\2\x06abc", "malformed"),
        (b'{"a": "\xff"}', "not_utf8"),
        (None, "not_an_object"),
        (b"null", "not_an_object"),
        (b"[1, 2]", "not_an_object"),
        pytest.param(b'{"a":' * 40 + b"1" + b"}" * 40, "too_deep", id="deep"),
        pytest.param(b'{"a":' + b"[" * 10**5 + b"]" * 10**5 + b"}", "too_deep", id="very deep"),
        pytest.param(b'{"b": "' + b"x" * MAX_RECORD_BYTES + b'"}', "too_large", id="large"),
        (b'{"label": 2}', "bad_label"),
        (b'{"label": [1]}', "bad_label"),
        (b'{"id": {}}', "bad_id"),
        (b'{"w": -1}', "bad_weight"),
        (b'{"w": "inf"}', "bad_weight"),
        (b'{"w": Infinity}', "bad_weight"),
        (b'{"t": [1]}', "bad_time"),
        pytest.param(b'{"w": ' + b"9" * 400 + b"}", "bad_weight", id="huge weight"),
        (b'{"t": "soon"}', "bad_time"),
        (b'{"t": 1e30}', "bad_time"),
    ],
)
def test_a_bad_record_spares_its_neighbours(record, reason):
    reading = decode([{"a": 1, "label": 1}, record, {"a": 2, "label": 0}], weight="w", time="t")
    assert reading.rows == [(0, {"a": 1}, 1, None, 1, None), (2, {"a": 2}, 0, None, 1, None)]
    assert reading.faults == [(1, reason)]
    assert reading.rejects[0].record == (record or b"")


@pytest.mark.parametrize("before", [1, 200])
@pytest.mark.parametrize(
    "odd", [b"Infinity", b"-Infinity", b"1e999", b'"1e999"', b'"oops"', b"9" * 400, b'"2024-01-01"']
)
def test_an_odd_value_costs_only_itself(before, odd):
    records = [{"a": 1, "b": 1}] * before + [b'{"a": %b, "b": 2, "label": 1}' % odd, {"a": 3}]
    reading = decode([{"a": 1}, *records])
    assert reading.rows[-2][1:3] == ({"a": None, "b": 2}, 1)
    assert (reading.rejects, reading.odd, reading.features[-1]) == (
        [],
        [(before + 1, "a")],
        {"a": 3},
    )


def test_json_in_confluents_framing_needs_no_registry_and_avro_is_named():
    reading = decode([b'\0\0\0\0\x07{"amount": 1, "label": 1}', b"\0\0\0\0\x07\x02\xff"])
    assert (reading.features, reading.labels) == ([{"amount": 1}], [1])
    assert (
        "Avro or Protobuf, with the schema id 7; pass --schema-registry"
        in reading.rejects[0].detail
    )


@pytest.mark.parametrize(
    ("value", "options", "features"),
    [
        ([0.3, None, 2], {}, {"x.0": 0.3, "x.1": None, "x.2": 2}),
        ([[1, 2], [3]], {}, {"x.0.0": 1, "x.0.1": 2, "x.1.0": 3}),
        (["a", " a", None, "N/A"], {}, {"x": ["a", "a"]}),
        ([7, 7.0, "8"], {"categorical": "x"}, {"x": ["7", "7", "8"]}),
        ([], {}, {"x": []}),
        ([{"sku": "a", "n": 2}], {}, {"x.sku": "a", "x.n": 2}),
        (
            [{"sku": "a", "n": 2, "tags": ["t"]}, None, {"sku": "b", "n": "1", "tags": ["t", "u"]}],
            {},
            {"x.sku": ["a", "b"], "x.n": 3, "x.tags": ["t", "t", "u"]},
        ),
        (
            [{"n": 2, "m": 1}, {"n": 5}],
            {"categorical": "x.n", "ignore": "x.m"},
            {"x.n": ["2", "5"]},
        ),
        ({"a": 1, "b": {"c": 2}}, {"categorical": "X"}, {"x.a": "1", "x.b.c": "2"}),
        ("Win a PRIZE, win 500!", {"text": "x"}, {"x": ["500", "a", "prize", "win"]}),
        (["Caf\u00e9 b", "cafe\u0301"], {"text": "x"}, {"x": ["b", "caf\u00e9"]}),
        ("किताब, पढ़ो।", {"text": "x"}, {"x": ["किताब", "पढ़ो"]}),
        ("İstanbul istanbul\u2764\ufe0fa_b", {"text": "x"}, {"x": ["a_b", "istanbul"]}),
        ([{"t": "a b"}, {"t": "b c"}], {"text": "x.t"}, {"x.t": ["a", "b", "c"]}),
    ],
)
@pytest.mark.parametrize("count", [1, 120])
def test_lists_objects_and_text(value, options, features, count):
    assert column([value] * count, **options).features == [features] * count


def test_a_null_object_is_missing_fields():
    values = [None, {"amount": 90, "card": {"age": 2}}, None, {"amount": 1, "card": None}]
    present = [
        {n: v for n, v in x.items() if n not in ("x", "x.card")} for x in column(values).features
    ]
    assert present == [
        {},
        {"x.amount": 90, "x.card.age": 2},
        {"x.amount": None, "x.card.age": None},
        {"x.amount": 1, "x.card.age": None},
    ]


def test_an_envelope_gives_its_event_and_deletes_are_told_apart():
    row = {"id": 1, "amount": 5, "label": 1}
    changes = [{"before": None, "after": row, "op": "c"}, {"before": row, "after": None, "op": "d"}]
    records = [{"schema": {"fields": [{}]}, "Payload": change} for change in changes]
    decoder = EventDecoder(Schema(root="payload.after"), required=[("root", "payload.after")])
    reading = decode(
        [*records, None, b"null\r\n", {"heartbeat": 1}, {"payload": {"after": "x"}}], decoder
    )
    assert reading.rows == [(0, {"amount": 5}, 1, "1", None, None)]
    assert [reason for _, reason in reading.faults] == ["delete"] * 3 + ["not_an_object"] * 2


def test_crosses():
    def crossed(*events):
        return [x.get("a:b") for x in decode(events, cross="A:b").features]

    assert crossed({"a": "x", "b": "y"}, {"a": "x"}, {"a": "x", "b": None}) == [["x:y"], None, None]
    assert crossed({"a": 7, "b": True}) == [["7:1"]]
    assert crossed({"a": ["p", "q"], "b": "y"}) == [["p:y", "q:y"]]
    assert crossed({"a": "x:y", "b": "z"}) != crossed({"a": "x", "b": "y:z"})
    assert decode([{"a": {"p": 1, "q": "x"}, "b": "y"}], cross="a:b").features == [
        {"a.p": 1, "a.q": "x", "b": "y", "a.p:b": ["1:y"], "a.q:b": ["x:y"]}
    ]
    spread = [{"a": "x", "b": 10.5 + (-1) ** n} for n in range(100)]
    late = crossed(*spread, *({"a": "x", "b": b} for b in (10.6, 11.5, 9.1, 1e9 + 0.5)))[100:]
    assert late == [None, ["x:(above)"] * 2, ["x:(below)"] * 3, ["x:(above)"] * 6]
    many = list(map(str, range(200)))
    assert decode([{"a": many, "b": many}], cross="a:b").odd == [(0, "a:b")]


@pytest.mark.parametrize(
    ("event", "odd"),
    [
        ({"k" * 400_000: [1] * 200_000}, 1),
        ({"a": "x" * 500_000, "b": list(map(str, range(5000)))}, 1),
        ({"a": [1] * 20_000, "b": [2] * 20_000}, 1),
        ({"c": [{"s": "x"}] * 60_000}, 0),
    ],
    ids=["long name", "long category", "many pairs", "large bag"],
)
def test_no_record_is_read_as_far_more_than_it_holds(event, odd):
    reading = decode([event] + [{"a": "x", "b": "y"}] * 1000, cross="a:b")
    assert (len(reading.odd), reading.rejects) == (odd, [])
    assert len(json.dumps(reading.features)) < 4 * MAX_RECORD_BYTES


def test_nan_from_pythons_json_module_is_missing():
    assert decode([{"a": math.nan, "b": 'say "NaN" x'}]).features == [
        {"a": None, "b": 'say "NaN" x'}
    ]


def labels(values, **fields):
    return decode([{"label": value} for value in values], **fields)


def test_half_of_an_emoji_costs_only_itself():
    texts = ["hi \ud83d", "\ude00\U0001f600", "\\ud83d \ud83d\ud83d"]
    read = [x["x"] for x in column(texts).features]
    assert read == ["hi \ufffd", "\ufffd\U0001f600", "\\ud83d \ufffd\ufffd"]


def test_whole_numbers_beside_a_word_are_categories():
    bag, vector = (column([items]).features[0] for items in (["a", 3, 4], [0.5, "?!", 4]))
    assert (bag, vector["x.0"]) == ({"x": ["a", "3", "4"]}, 0.5)


def test_a_date_that_does_not_exist_is_called_no_date():
    (odd,) = column(["2024-02-28"] * 100 + ["2024-02-30"]).odd_values
    assert odd.detail == "'2024-02-30' is not a date"


def test_binary_labels():
    assert labels([True, 1, 1.0, "1", "1.0", "TRUE", " Yes "]).labels == [1] * 7
    assert labels([False, 0, -1, -1.0, "-1", "False", "NO"]).labels == [0] * 7
    assert labels([None, "", "NA"]).labels == [None] * 3
    (reject,) = labels(["maybe"]).rejects
    assert "--positive" in reject.detail
    assert "--model bayes-softmax" in reject.detail


def test_a_named_positive_makes_every_other_label_negative():
    assert labels(["spam", "SPAM", "ham", 1, None], positive="spam").labels == [1, 1, 0, 0, None]
    assert labels([2, 2.0, "2", 1], positive="2").labels == [1, 1, 1, 0]


def test_classes_ids_and_categories_have_one_spelling():
    values, texts = (
        [3, 3.0, "3", "3.0", "007", 2**70, True],
        ["3"] * 4 + ["007", str(2**70), "true"],
    )
    assert labels(values, multiclass=True).labels == texts
    assert [row.id for row in decode([{"id": value} for value in values]).rows] == texts
    assert column(values, categorical=("x",)).column("x") == texts


def test_a_late_label_has_no_features():
    assert decode([{"id": "a", "label": 1}]).rows == [(0, {}, 1, "a", None, None)]


@pytest.mark.parametrize(
    "time",
    [
        *(NEW_YEAR, 1704067200_000, 1704067200_000_000, "1704067200000000000"),
        *(20240101, "20240101", 20240101000000),
        *("2024-01-01", "2024-01-01T01:00:00+01:00", "2024-01-01 00:00:00 UTC", "2024/1/1"),
        *("01.01.2024", "1/1/24 12:00 AM", "1-Jan-24", "January 1, 2024"),
        *("2024-01-01T01:00:00+01:00[Europe/Paris]", "2024-01-01T00:00Z[UTC]"),
        "Sun, 31 Dec 2023 19:00:00 -0500",
    ],
)
def test_times(time):
    assert decode([{"t": time}], time="t").rows[0].time == NEW_YEAR


def test_quoted_numbers_are_numbers():
    values = ["12.5", 3, "NA", "", " 1e3 ", "$1,200.50"]
    assert column(values).column("x") == [12.5, 3, None, None, 1000, 1200.5]


def test_one_word_never_turns_numbers_into_categories():
    assert column(["oops", "1", "2"]).column("x") == ["oops", 1, 2]
    reading = column(["1"] * 200 + ["oops"] * 200 + ["2"])
    assert reading.column("x") == [1] * 200 + [None] * 200 + [2]


def test_codes_stay_categories():
    values = ["A1", "B2", "12", "NA", 7]
    assert column(values).column("x") == ["A1", "B2", "12", "NA", "7"]
    assert column(["007", "01234", "90210"]).column("x") == ["007", "01234", "90210"]


def test_dates_become_seconds():
    assert column(["2024-01-01T00:00:00Z", "2 Jan 2024"]).column("x") == [
        NEW_YEAR,
        NEW_YEAR + 86400,
    ]


@settings(derandomize=True, max_examples=50)
@given(
    st.datetimes(datetime(1950, 1, 1), datetime(2200, 1, 1)).filter(
        lambda m: m.year not in (1969, 1970)
    )
)
def test_a_date_gives_its_hour_and_weekday_in_utc(moment):
    moment = moment.replace(microsecond=0, tzinfo=UTC)
    text = moment.astimezone(timezone(timedelta(hours=5))).isoformat()
    event, label = decode(
        [{"x": text, "t": text}, {"id": 1, "label": 1, "t": text}], time="t"
    ).features
    parts = {"hour": str(moment.hour), "weekday": f"{moment:%a}"}
    calendar = {f"{name}.{part}": value for name in "xt" for part, value in parts.items()}
    assert (event, label) == ({"x": moment.timestamp()} | calendar, {})


def test_numbers_that_could_be_dates_are_not_taken_for_them():
    assert column([1704067200] * 200).features[-1] == {"x": 1704067200}
    clock = [20240090 + n for n in range(-100, 20)]
    assert [row.time for row in decode([{"t": t} for t in clock], time="t").rows] == clock


def test_doubtful_spellings_name_their_cause():
    reading = column(["02/01/2024", "13/01/2024", "02/01/2024"])
    assert "day or the month first" in reading.odd_values[0].detail
    assert reading.column("x") == [None, NEW_YEAR + 12 * 86400, NEW_YEAR + 86400]
    assert "neither a date nor a number" in column(["soon"], time="x").rejects[0].detail
    assert "--decimal" in column(["1,234"]).odd_values[0].detail


def test_what_is_remembered_of_fields_is_bounded():
    decoder = EventDecoder(Schema())
    reading = decode([{f"f{n}": "1"} for n in range(MAX_FIELDS + 50)], decoder)
    assert reading.features[-1] == {f"f{MAX_FIELDS + 49}": 1.0}
    assert len(decoder.schema.types) == MAX_FIELDS
    assert len(decoder.names_seen) == 1000


VALUES = st.sampled_from(
    [1, 2.5, True, None, "3", "007", "A1", "NA", "", "2024-01-01", "1/2/24", "13/2/24", ["a"], [1]]
)
INNER = st.dictionaries(st.sampled_from("nm"), VALUES)
EVENTS = st.dictionaries(
    st.sampled_from(["a", "b", "c", "label", "Label", "id", "t"]),
    VALUES | INNER | st.lists(INNER, max_size=2),
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(EVENTS, st.sampled_from([1, 1, 2, 60, 110])), max_size=8), st.data())
def test_batch_boundaries_and_restarts_change_nothing(runs, data):
    events = [event for event, count in runs for _ in range(count)]
    schema = Schema(time="t", categorical="c", cross="a:b")
    whole = decode(events, EventDecoder(schema, multiclass=True))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(events)), max_size=6)))
    rows, details = [], []
    for start, end in zip([0, *cuts], [*cuts, len(events)], strict=True):
        decoder = EventDecoder(schema, multiclass=True)
        part = decode(events[start:end], decoder)
        schema = Schema.from_state(json.loads(json.dumps(decoder.schema.to_state())))
        rows += [row[1:] for row in part.rows]
        details += [(start + r.offset, r.detail) for r in part.rejects + part.odd_values]
    assert rows == [row[1:] for row in whole.rows]
    assert sorted(details) == sorted((r.offset, r.detail) for r in whole.rejects + whole.odd_values)
