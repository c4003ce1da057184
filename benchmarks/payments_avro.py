"""The payments as Avro, in Confluent's framing."""

import io
from datetime import datetime

import fastavro


def _record(name, **fields):
    fields = [{"name": key, "type": kind} for key, kind in fields.items()]
    return {"type": "record", "name": name, "fields": fields}


SCHEMA = _record(
    "Payment",
    id="string",
    time={"type": "long", "logicalType": "timestamp-millis"},
    amount="double",
    currency="string",
    channel="string",
    attempts="int",
    label="int",
    user=_record("User", id="string", age_days=["null", "int"], country="string"),
    merchant=_record("Merchant", id="string", mcc="int"),
    device=["null", _record("Device", id="string", os="string", trusted="boolean")],
    km_from_home=["null", "double"],
)


def avro_records(events, schema_id):
    schema = fastavro.parse_schema(SCHEMA)
    for event in events:
        record = io.BytesIO()
        record.write(schema_id.to_bytes(5))
        time = datetime.fromisoformat(event["time"])
        fastavro.schemaless_writer(record, schema, event | {"time": time})
        yield record.getvalue()
