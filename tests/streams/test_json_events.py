import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_logit.streams.contract import MAX_RECORD_BYTES, Fields
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.decoding.field_types import MAX_FIELDS
from tests.streams.reading import Reading

NEW_YEAR = 1704067200.0  # 2024-01-01 in UTC


def decode(events, decoder=None, **fields):
    decoder = decoder or EventDecoder(Fields(**fields))
    records = [e if e is None or isinstance(e, bytes) else json.dumps(e).encode() for e in events]
    return Reading().add(decoder.decode("t/0", range(len(records)), records))


def column(values, **fields):
    return decode([{"x": value} for value in values], **fields)


def test_roles_are_never_features_whatever_their_case():
    event = {" Label": "yes", "ID": 7, "W": "2", "at": 5, "junk": [[1]], "a": 1.5, "weight": 80}
    (row,) = decode([event], weight="w", time="AT", ignore=("JUNK",)).rows
    assert row == (0, {"a": 1.5, "weight": 80}, 1.0, "7", 2.0, 5.0)


def test_dotted_names_reach_into_nested_objects():
    event = {"user": {"zip": 90210, "age": "41", "name": "x"}, "outcome": {"clicked": True}}
    fields = {"label": "outcome.clicked", "ignore": ("user.name",), "categorical": ("user.zip",)}
    reading = decode([event], **fields)
    assert reading.features == [{"user": {"zip": "90210", "age": 41.0}, "outcome": {}}]
    assert reading.labels == [1.0]


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (b'{"a": 1', "malformed"),
        (b"", "malformed"),
        (b'{"a": Infinity}', "malformed"),
        (b'{"a": "\xff"}', "not_utf8"),
        (None, "not_an_object"),
        (b"null", "not_an_object"),
        (b"[1, 2]", "not_an_object"),
        (b'{"a": 1e999}', "bad_value"),
        (b'{"a": "1e999"}', "bad_value"),
        (b'{"a": "oops"}', "bad_value"),
        (b'{"a": [[1]]}', "bad_value"),
        (b'{"$types": 3}', "bad_value"),
        pytest.param(b'{"a":' * 40 + b"1" + b"}" * 40, "too_deep", id="deep"),
        pytest.param(b'{"a":' + b"[" * 10**5 + b"]" * 10**5 + b"}", "too_deep", id="very deep"),
        pytest.param(b'{"b": "' + b"x" * MAX_RECORD_BYTES + b'"}', "too_large", id="large"),
        (b'{"label": 2}', "bad_label"),
        (b'{"label": [1]}', "bad_label"),
        (b'{"id": {}}', "bad_id"),
        (b'{"w": -1}', "bad_weight"),
        (b'{"w": "inf"}', "bad_weight"),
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


def test_nan_from_pythons_json_module_is_missing():
    assert decode([{"a": math.nan, "b": 'say "NaN" x'}]).features == [
        {"a": None, "b": 'say "NaN" x'}
    ]


def labels(values, **fields):
    return decode([{"label": value} for value in values], **fields)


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
        *("2024-01-01", "2024-01-01T01:00:00+01:00", "2024-01-01 00:00:00 UTC", "2024/1/1"),
        *("01.01.2024", "1/1/24 12:00 AM", "1-Jan-24", "January 1, 2024"),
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
    assert set(reading.column("x")) == {1, 2}
    assert "--categorical" in reading.rejects[0].detail


def test_codes_stay_categories():
    values = ["A1", "B2", "12", "NA", 7]
    assert column(values).column("x") == ["A1", "B2", "12", "NA", "7"]
    assert column(["007", "01234", "90210"]).column("x") == ["007", "01234", "90210"]


def test_dates_become_seconds():
    assert column(["2024-01-01T00:00:00Z", "2 Jan 2024"]).column("x") == [
        NEW_YEAR,
        NEW_YEAR + 86400,
    ]
    assert column([1.5, 2.5, "2024-01-01"]).faults == [(2, "bad_value")]


def test_doubtful_spellings_name_their_cause():
    reading = column(["02/01/2024", "13/01/2024", "02/01/2024"])
    assert "day or the month first" in reading.rejects[0].detail
    assert reading.column("x") == [NEW_YEAR + 12 * 86400, NEW_YEAR + 86400]
    assert "--decimal" in column(["1,234"]).rejects[0].detail


def test_a_request_is_read_as_the_stream_is_and_changes_nothing():
    decoder = EventDecoder(Fields())
    decode([{"size": "XL", "price": 1}] * 3, decoder)
    state, request = decoder.state(), {"size": 12, "price": "2.5", "new": "3", "label": "?!"}
    assert decoder.features(request) == {"size": "12", "price": 2.5, "new": 3.0}
    with pytest.raises(ValueError, match="'price': 'free' is not a number"):
        decoder.features({"price": "free"})
    with pytest.raises(ValueError, match="object"):
        decoder.features([1])
    assert decoder.state() == state
    assert request["size"] == 12


def test_what_is_remembered_of_fields_is_bounded():
    decoder = EventDecoder(Fields())
    reading = decode([{f"f{n}": "1"} for n in range(MAX_FIELDS + 50)], decoder)
    assert reading.features[-1] == {f"f{MAX_FIELDS + 49}": 1.0}
    assert len(decoder.state()["tallies"]) == MAX_FIELDS
    assert len(decoder.fields_seen) == 50


VALUES = st.sampled_from(
    [1, 2.5, True, None, "3", "007", "A1", "NA", "", "2024-01-01", "1/2/24", "13/2/24", ["a"], [1]]
)
EVENTS = st.dictionaries(
    st.sampled_from(["a", "b", "c", "label", "Label", "id", "t"]),
    VALUES | st.dictionaries(st.just("n"), VALUES),
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(EVENTS, st.sampled_from([1, 1, 2, 60, 110])), max_size=8), st.data())
def test_batch_boundaries_and_restarts_change_nothing(runs, data):
    events = [event for event, count in runs for _ in range(count)]
    fields = Fields(time="t", categorical=("c",), multiclass=True)
    whole = decode(events, EventDecoder(fields))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(events)), max_size=6)))
    state, rows, details = None, [], []
    for start, end in zip([0, *cuts], [*cuts, len(events)], strict=True):
        decoder = EventDecoder(fields, json.loads(json.dumps(state)))
        part = decode(events[start:end], decoder)
        rows, state = rows + part.exactly, decoder.state()
        details += [reject.detail for reject in part.rejects]
    assert rows == whole.exactly
    assert details == [reject.detail for reject in whole.rejects]
