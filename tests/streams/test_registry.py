"""Records as Confluent's own serializers write them."""

import json
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema as Registered
from confluent_kafka.schema_registry import SchemaReference
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import (
    ProtobufSerializer,
    _init_pool,
    decimal_to_protobuf,
)
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from stream_logit import Schema, load
from stream_logit.errors import StreamLogitError
from stream_logit.streams.options import SourceOptions
from tests.streams.reading import drain, opened, read
from tests.support.registry import PASSWORD, Registry
from tests.support.service import Service, produce, until

CONTEXT = SerializationContext("payments", MessageField.VALUE)
AT = datetime(2024, 1, 2, 15, 30, tzinfo=UTC)
FEATURES = {
    "zip": "1001",
    "amount": 12.5,
    "at": AT.timestamp(),
    "at.hour": "15",
    "at.weekday": "Tue",
    "items.sku": ["a", "b"],
    "age": None,
}
ITEMS = [{"sku": "a"}, {"sku": "b"}]
ITEM_FILE = """name: "item.proto" package: "shop" syntax: "proto3"
message_type { name: "Item" field { name: "sku" number: 1 type: TYPE_STRING } }"""
PAYMENT_FILE = """name: "payment.proto" package: "shop" syntax: "proto3"
dependency: ["item.proto", "google/protobuf/timestamp.proto", "confluent/type/decimal.proto"]
message_type { name: "Other" }
message_type { name: "Outer" nested_type { name: "Payment"
  field { name: "zip" number: 1 type: TYPE_STRING }
  field { name: "amount" number: 2 type_name: ".confluent.type.Decimal" }
  field { name: "at" number: 3 type_name: ".google.protobuf.Timestamp" }
  field { name: "items" number: 4 type_name: ".shop.Item" label: LABEL_REPEATED }
  field { name: "age" number: 5 type: TYPE_INT64 oneof_index: 0 proto3_optional: true }
  field { name: "label" number: 6 type: TYPE_BOOL }
  oneof_decl { name: "_age" }
} }"""


@pytest.fixture
def registry():
    with closing(Registry()) as running:
        yield running


def avro_record(name, **fields):
    fields = [{"name": key, "type": kind} for key, kind in fields.items()]
    return json.dumps({"type": "record", "name": name, "fields": fields})


def avro(registry, event, **fields):
    return AvroSerializer(registry.client(), avro_record("Event", **fields))(event, CONTEXT)


def avro_payment(registry):
    client = registry.client()
    client.register_schema("item", Registered(avro_record("Item", sku="string"), "AVRO"))
    text = avro_record(
        "Payment",
        zip="string",
        amount={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        at={"type": "long", "logicalType": "timestamp-micros"},
        items={"type": "array", "items": "Item"},
        age=["null", "int"],
        label="boolean",
    )
    schema = Registered(text, "AVRO", [SchemaReference("Item", "item", 1)])
    event = {"zip": "1001", "amount": Decimal("12.50"), "at": AT, "items": ITEMS, "age": None}
    return AvroSerializer(client, schema)(event | {"label": False}, CONTEXT)


def protobuf_payment(registry):
    pool = descriptor_pool.DescriptorPool()
    _init_pool(pool)
    for text in (ITEM_FILE, PAYMENT_FILE):
        pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Outer.Payment"))
    message = kind(zip="1001", at={"seconds": int(AT.timestamp())}, items=ITEMS)
    message.amount.ParseFromString(decimal_to_protobuf(Decimal("12.50"), 2).SerializeToString())
    return ProtobufSerializer(kind, registry.client())(message, CONTEXT)


def json_payment(registry):
    at = {"oneOf": [{"type": "null"}, {"type": "string", "format": "date-time"}]}
    schema = {"title": "Payment", "properties": {"zip": {"type": "string"}, "at": at}}
    event = {"zip": "1001", "amount": 12.5, "at": AT.isoformat(), "items": ITEMS, "age": None}
    return JSONSerializer(json.dumps(schema), registry.client())(event | {"label": 0}, CONTEXT)


def test_each_format_gives_the_same_event_and_bad_bytes_are_rejected(broker, client, registry):
    records = [make(registry) for make in (avro_payment, protobuf_payment, json_payment)]
    topic = broker.create_topic()
    bad = [*(record[:-3] for record in records), b"\0\0\0\1\0abc"]
    produce(broker, topic, [{"zip": 7}] * 100 + records + bad + [{"zip": 1001}])
    reading = read(broker.url(topic), client=client, schema_registry=registry.url)
    assert (reading.features[100:103], reading.labels[100:103]) == ([FEATURES] * 3, [0] * 3)
    assert reading.features[-1] == {"zip": "1001"}
    assert reading.faults == [(offset, "malformed") for offset in range(103, 107)]
    assert reading.rejects[-1].detail == "the schema registry has no schema 256"


def test_a_schema_may_evolve_inside_an_envelope(broker, registry):
    def change(row, **fields):
        after = ["null", json.loads(avro_record("Row", **fields))]
        return avro(registry, {"after": row, "op": "c"}, after=after, op="string")

    day, topic = {"type": "int", "logicalType": "date"}, broker.create_topic()
    records = [
        change({"size": 4}, size="int"),
        change({"size": "4", "day": date(1970, 1, 2)}, size="string", day=day),
        change(None, size="int"),
        change({"id": 7, "size": None, "label": 1}, id="int", size="null", label="int"),
    ]
    produce(broker, topic, records)
    schema = Schema(root="after", ignore="day.hour")
    reading = read(broker.url(topic), schema, schema_registry=registry.url)
    assert reading.features == [{"size": 4}, {"size": "4", "day": 86400, "day.weekday": "Fri"}, {}]
    assert reading.faults == [(2, "delete")]


@pytest.mark.parametrize("outage", [0, 404, 503])
def test_an_outage_waits_and_rejects_nothing(broker, client, registry, outage):
    topic = broker.create_topic()
    produce(broker, topic, [avro(registry, {"n": n}, n="int") for n in range(3)])
    registry.outage = outage
    with opened(
        broker.url(topic), client=client, schema_registry=registry.url, exit_at_end=True
    ) as source:
        waited = drain(source, until=lambda _: source.problem())
        assert source.poll() is None
        assert (waited.rows, waited.rejects, source.positions()) == ([], [], {f"{topic}/0": 0})
        assert "schema registry at http://127.0.0.1" in source.problem()
        registry.outage = None
        reading = drain(source)
        assert (reading.column("n"), reading.rejects, source.problem()) == ([0, 1, 2], [], None)


def test_wrong_credentials_stop_the_run_unquoted(broker, registry):
    topic = broker.create_topic()
    produce(broker, topic, [avro(registry, {"n": 1}, n="int")])
    with pytest.raises(StreamLogitError, match="refuses access") as refused:
        read(broker.url(topic), schema_registry=registry.url.replace("%2F", "hunter2"))
    with pytest.raises(StreamLogitError, match="takes a URL") as malformed:
        SourceOptions(schema_registry="https://user:hunter2/x@host")
    assert "hunter2" not in f"{refused.value}{malformed.value}"


def test_the_service_keeps_the_password_to_itself(broker, registry, tmp_path, monkeypatch):
    topic, fields = broker.create_topic(), {"zip": "string", "label": "boolean"}
    records = [avro(registry, {"zip": f"100{n}", "label": n > 0}, **fields) for n in (0, 1)]
    produce(broker, topic, records * 20)
    monkeypatch.setenv("STREAM_LOGIT_SCHEMA_REGISTRY", registry.url)
    registry.outage = 503
    with Service("run", broker.url(topic), "--state", tmp_path, "--port", 0, "--json") as service:
        until(lambda: "schema registry" in service.log, "the outage to show")
        shown = service.request("/readyz")
        registry.outage = None
        service.wait_for("learned_total", 40)
        assert (shown[0], service.stop()["rejected"]) == (503, 0)
        texts = [shown[1], service.log, (tmp_path / "checkpoint").read_text("latin-1")]
    assert not any(PASSWORD[:4] in text for text in texts)
    assert load(tmp_path).predict_proba_one({"zip": 1001})[True] > 0.7
