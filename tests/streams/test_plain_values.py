"""The kernels give exactly what the general reader gives, on messy input, wherever batches end."""

import functools
import io
import itertools
import json
import random
import sys
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import fastavro
import numpy as np
import pytest

from stream_logit import Schema
from stream_logit.features.dates import read_date
from stream_logit.features.packed_reader import PackedReader
from stream_logit.features.plain_events import TAKEN
from stream_logit.features.plain_fields import PlainFields
from stream_logit.features.raw_batches import plain_features, prepare
from stream_logit.features.spelling import as_category
from stream_logit.features.values import as_plain
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.decoding.json_packing import pack_json
from stream_logit.streams.decoding.json_records import parse_json
from stream_logit.streams.decoding.raw_records import RawRecords
from stream_logit.streams.registry import formats
from stream_logit.streams.registry.client import Registry
from tests.streams.reading import Reading

TEXTS = [
    *("a", "NO", "two words", " a", "a\t", "", "N/A", "NA", "nan", "TRUE", "true", "3.0", "-3,00"),
    *("1.2.0", "007", "12.5", "\u00e9", "e\u0301", "\u00a0", "\u4e2d", "\U0001f600", 'q"\\\n'),
    *("x" * 300, "Win a PRIZE, win_2 500! prizes prizewinners prizewinner", " null ", "\u00a35 b"),
]
DATES = [
    *("2024-02-29", "2023-02-29", "2024-01-31T23:59:59.1234567Z", "1969-12-31 23:00:00-01:30"),
    *("2024-01-31T10:00", "2024-01-31T24:00:00", "0001-01-01", "13/01/2024", "1970-01-02"),
]
NUMBERS = [0, 1, -7, 2.5, True, 70_000, 1704067200_123, 20240131, 2**63, 10**30, 1e300, 1e999]
CONTAINERS = [[], {}, ["a", " b"], [1, "2"], [None], [{"n": 1}, {"n": "2"}]]
ODD = [*TEXTS, *DATES, *NUMBERS, *CONTAINERS, None]
SCHEMAS = [
    Schema(),
    Schema(time="t", weight="n", baseline="pay.n", categorical="code", text="note", ignore="v"),
    Schema(time="T", label="pay.card.n", ignore=["pay", "born.hour"], categorical="v"),
    Schema(time="t", cross=["word:pay.n", "born.hour:code"], categorical="pay.card"),
    Schema(root="a.b", time="stamp", cross="stamp.hour:tags", calendar=True),
    Schema(time="stamp", calendar=False, verbatim=True),
]


def messy_event(chance, mess):
    def value(usual):
        return chance.choice(ODD) if chance.random() < mess else usual

    def some(**fields):
        members = [(key, value(v)) for key, v in fields.items() if chance.random() > 2 * mess]
        if chance.random() < mess:
            keys = ["Label", "T", "pay.n", "card.n", "v.0", "t.hour", "word:pay.n", "new", "", "0"]
            members.insert(chance.randrange(len(members) + 1), (chance.choice(keys), value(1)))
        return dict(members)

    moment = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=chance.uniform(-1e9, 1e9))
    roles = {"id": f"e{chance.random()}", "label": chance.randrange(2), "t": moment.isoformat()}
    if chance.random() < 0.1:
        return some(**roles)
    event = some(
        **roles,
        n=chance.random(),
        code=chance.choice([5411, -1]),
        word=chance.choice("abc"),
        note=chance.choice(TEXTS),
        born=f"{moment:%F %T}",
        stamp=int(1000 * moment.timestamp()),
        tags=chance.sample("abc", chance.randrange(3)),
        items=[
            some(sku=chance.choice("xy"), n=chance.random()) for _ in range(chance.randrange(4))
        ],
        v=[value(chance.random()), 2],
        pay=some(n=chance.random(), card=some(n=1, kind="visa"), late=None),
    )
    if chance.random() < mess / 20:
        event["$types"] = {chance.choice(["code", "word"]): chance.choice(["text", "number"])}
    return event


def messy_records(seed, size, root):
    chance = random.Random(seed)
    mess = chance.choice([0.002, 0.02, 0.1])
    for _ in range(size):
        event = messy_event(chance, mess)
        event = {"op": [{}], "a": {"b": event}} if root and chance.random() > mess else event
        record = json.dumps(event, ensure_ascii=chance.random() < 0.5).encode()
        if chance.random() < mess:
            deep = b'"pay": {"deep": ' + b'{"a": ' * 31 + b"1" + b"}" * 32
            twice = b'"items": [{"n": 1, "n": 2, "sku": "x"}, {"n": 1e308}, {"n": 1e308}]'
            extra = chance.choice([b'"n": 5', b'"pay": {"other": 1}', twice, b"", deep])
            record = record[:-1] + b", " + extra + b"}"
        yield record


class GeneralDecoder(EventDecoder):
    def _plain_fields(self):
        return None


def outcome(decoder, records, sizes, framing=None):
    reading, baselines, start = Reading(), [], 0
    while start < len(records):
        rows = range(start, min(start + next(sizes), len(records)))
        batch = decoder.decode("t/0", rows, records[start : rows.stop], framing)
        reading.add(batch)
        baselines += [] if batch.baselines is None else batch.baselines.tolist()
        start = rows.stop
    learned = decoder.schema.to_state(), decoder.named_seen
    return reading.rows, reading.rejects, reading.odd_values, repr(baselines), *learned


@pytest.fixture
def outcomes(monkeypatch):
    """Of each event that the kernel was given."""
    found, take = [], PlainFields.take

    def counting(*arguments):
        found.extend((taken := take(*arguments)).outcomes.tolist())
        return taken

    monkeypatch.setattr(PlainFields, "take", counting)
    return found


@pytest.mark.parametrize("seed", range(18))
def test_json_is_read_alike(seed, outcomes):
    schema = SCHEMAS[seed % len(SCHEMAS)]
    records = list(messy_records(seed, 700, schema.root))
    sizes = iter(functools.partial(random.Random(seed).choice, [1, 3, 20, 90]), None)
    expected = outcome(GeneralDecoder(schema), records, iter([len(records)]))
    for ours, theirs in zip(outcome(EventDecoder(schema), records, sizes), expected, strict=True):
        assert ours == theirs
    assert np.bincount(outcomes)[:2].sum() > 100


@pytest.mark.parametrize("seed", range(6))
def test_a_learners_events_are_read_alike(seed, outcomes):
    schema, batches = SCHEMAS[seed], []
    records = [r for r in messy_records(seed + 1, 450, schema.root) if not r.endswith(b", }")]
    events = list(map(json.loads, records))
    for size in [100, 100, *[5] * 20, *[1] * 100, 20, 20]:
        batches, events = [*batches, events[:size]], events[size:]
    ours, general = PackedReader.expecting_fields(schema), GeneralDecoder(schema)
    for batch, learn in itertools.product(batches, [False, True]):
        expected = prepare(general, batch, learn=learn)
        if len(batch) == 1 and (features := plain_features(ours, batch[0])) is not None:
            assert ([features], {}, []) == expected
            continue
        found = prepare(ours, batch, learn=learn)
        assert repr(sorted(found.errors.items())) == repr(sorted(expected.errors.items()))
        assert list(found.events) == list(expected.events)
        assert sorted(found.odd_values) == sorted(expected.odd_values)
    assert ours.schema.to_state() == general.schema.to_state()
    assert np.bincount(outcomes)[:2].sum() > 50


@pytest.mark.parametrize("root", [None, "after"])
def test_usual_events_need_no_python_once_their_types_are_settled(root, outcomes):
    schema = Schema(
        root=root, time="t", categorical="code", text="note", weight="n", ignore="pay.n"
    )
    chance = random.Random(0)
    events = [messy_event(chance, 0) | {"note": "Hi, you"} for _ in range(400)]
    events = [x | {"pay": None} if i % 9 == 8 else x for i, x in enumerate(events)]
    records = [json.dumps({root: x} if root else x).encode() for x in events]
    outcome(EventDecoder(schema), records, iter([200, 200]))
    assert outcomes == [TAKEN] * 200


def settled(field, value, **options):
    decoder = EventDecoder(Schema(**options))
    decoder.decode("", range(100), [json.dumps({field: value}).encode()] * 100)

    def read(values):
        records = [json.dumps({field: value}).encode() for value in values]
        return [x[field] for x in decoder.decode("", range(len(values)), records).events]

    return read


def test_every_character_is_spelled_as_its_category():
    codes = [*range(0xD800), *range(0xE000, 0x11000)]
    texts = [f"{chr(code)}e{chr(code)}" for code in codes]
    assert settled("x", "a")(texts) == list(map(as_category, texts))


def mutated(chance, text, alphabet):
    at = chance.randrange(len(text) + 1)
    new = alphabet[(k := chance.randrange(len(alphabet))) : k + chance.randrange(2)]
    return text[:at] + new + text[at + chance.randrange(2) :]


def test_quoted_numbers_are_read_alike(outcomes):
    chance, starts = random.Random(0), ["-12.50", "0.1", "007", "9" * 17, "1" * 400]
    texts = [mutated(chance, chance.choice(starts), "0123456789-+.,e x") for _ in range(3000)]
    records = [json.dumps({"x": text}).encode() for text in ["1.5"] * 100 + texts + ["", "-", "."]]
    for schema in (Schema(), Schema(decimal=",")):
        expected = outcome(GeneralDecoder(schema), records, itertools.repeat(100))
        assert outcome(EventDecoder(schema), records, itertools.repeat(100)) == expected
    assert outcomes.count(TAKEN) > 1000


def test_iso_times_are_read_alike():
    chance = random.Random(0)
    starts = ["2000-02-29T19:59:59.123456+10:30", "1900-02-28 23:00:00Z", "2024-12-31"]
    starts += ["2024-03-01T10:15-0130", "2024-03-01 10:15:30.5+01", "2024-03-01T10:15Z"]
    texts = [mutated(chance, chance.choice(starts), "0123456789-+:.TZ ") for _ in range(8000)]
    texts += [str(date(1960, 1, 1) + timedelta(days)) for days in range(0, 60_000, 23)]
    texts = [text for text in texts if (found := read_date(text)) is None or len({*found}) == 1]
    assert settled("x", "2024-01-01")(texts) == [(read_date(t) or [None])[0] for t in texts]


def packed_or_none(events):
    return [events[i] if events.stops[i] > events.starts[i] else None for i in range(len(events))]


def test_the_json_kernel_takes_only_what_msgspec_reads_alike():
    chance = random.Random(0)
    valid = [
        rb'{"a": [1, -0, -0.0, 10.25e-3, 1E+2, true, null], "b": {"c": false, "": [[], {}]}}',
        rb'{"s":"\u00e9\ud83d\ude00\n\"\u0000/\/","n":9223372036854775799}' + b" \r\n",
        '{"\u00e9\u20ac\U0001f600":0.1234567890123456789}'.encode(),
    ]
    numbers = [chance.uniform(-1, 1) * 10.0 ** chance.randrange(-30, 30) for _ in range(1500)]
    numbers += [round(n, chance.randrange(25)) for n in numbers] + [5e-324, sys.float_info.max]
    valid_too = [json.dumps({"n": number}).encode() for number in numbers]
    alphabet = b'{}[]",:\\ u0dDe.-+1\0\t\x80\xa0\xc0\xed\xf4\xf8\xff'
    records = valid + valid_too
    records += [mutated(chance, chance.choice(valid), alphabet) for _ in range(8000)]
    packed = packed_or_none(pack_json(RawRecords.of(records)))
    assert None not in packed[: len(valid + valid_too)]
    for record, event in zip(records, packed, strict=True):
        assert event is None or repr(event) == repr(parse_json(record))


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def avro_record(name, **fields):
    fields = [{"name": key, "type": kind} for key, kind in fields.items()]
    return {"type": "record", "name": name, "fields": fields}


AVRO = avro_record(
    "Event",
    id=logical("string", "uuid"),
    label=["null", "boolean"],
    t=logical("long", "timestamp-millis"),
    born=["null", logical("int", "date"), logical("long", "local-timestamp-micros")],
    n=logical("bytes", "decimal", precision=9, scale=2),
    code=["int", "string", "float", "bytes"],
    word={"type": "enum", "name": "Word", "symbols": ["a", "TRUE"]},
    v={"type": "array", "items": ["null", "double"]},
    pay={"type": "map", "values": avro_record("Node", n="long", next=["null", "Node"])},
)


def avro_records(seed, size):
    chance, schema = random.Random(seed), fastavro.parse_schema(AVRO)

    def rarely(usual, *others):
        return chance.choice(others) if chance.random() < 0.01 else usual

    for _ in range(size):
        moment = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=chance.uniform(-3e9, 3e9))
        node = {"n": chance.randrange(-(2**40), 2**40), "next": rarely(None, {"n": 1})}
        event = {
            "id": uuid.UUID(int=chance.getrandbits(128)),
            "label": chance.choice([None, True, False]),
            "t": moment,
            "born": rarely(moment.date(), None, 2**40),
            "n": Decimal(chance.randrange(10 ** chance.randrange(9))) / rarely(100, -100),
            "code": rarely(7, "7", "\u00e9", 0.1, b"\xff"),
            "word": chance.choice(["a", "TRUE"]),
            "v": [rarely(chance.random(), None, float("nan")) for _ in range(chance.randrange(3))],
            "pay": dict.fromkeys(chance.sample("ab", chance.randrange(3)), node),
        }
        fastavro.schemaless_writer(written := io.BytesIO(), schema, event)
        record = written.getvalue()
        yield b"\0\0\0\0\1" + rarely(record, mutated(chance, record, b"\0\1\2\3\x7f\x80\xff"))


def plain(value):
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(plain, value))
    value = as_plain(value)
    return value.replace(tzinfo=None) if isinstance(value, datetime) else value


def test_the_avro_kernel_takes_only_what_fastavro_reads_alike():
    chance, (parse, pack) = random.Random(0), formats.avro({"": json.dumps(AVRO)})
    records = list(avro_records(0, 500))
    records += [r[:5] + mutated(chance, r[5:], bytes(range(256))) for r in records * 8]
    packed = packed_or_none(pack(RawRecords.of(records)))
    assert packed[:500].count(None) < 10
    for record, event in zip(records, packed, strict=True):
        assert event is None or repr(plain(event)) == repr(plain(parse(record[5:])))


@pytest.mark.parametrize("schema", SCHEMAS[:4])
def test_avro_is_read_alike(schema, outcomes):
    registry, records = Registry("http://127.0.0.1:1"), list(avro_records(1, 500))
    registry._formats[1] = formats.avro({"": json.dumps(AVRO)})
    records[300] = b'{"n": "1.5", "label": 1}'
    ours = outcome(EventDecoder(schema), records, iter(lambda: 20, None), registry)
    assert ours[:4] == outcome(GeneralDecoder(schema), records, iter([500]), registry)[:4]
    assert np.bincount(outcomes)[:2].sum() > 100
