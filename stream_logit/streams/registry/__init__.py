"""Avro, Protobuf and JSON Schema in Confluent's framing. It needs the `registry` extra."""
