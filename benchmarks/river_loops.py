"""The loops that a good engineer would write by hand, with river's bare `LogisticRegression`.

python -m benchmarks.river_loops payments|messages FILE OUTPUT
python -m benchmarks.river_loops json|avro LIBRARY SERVER TOPIC COUNT OUTPUT
"""

import io
import itertools
import math
import sys
from datetime import datetime

import msgspec
from river import linear_model

decode, encode = msgspec.json.Decoder().decode, msgspec.json.Encoder().encode


def payment_features(event):
    """The fields that we read too, with numbers brought to about 1 by hand."""
    user, merchant, device, time = event["user"], event["merchant"], event["device"], event["time"]
    time = datetime.fromisoformat(time) if type(time) is str else time
    x = {
        "amount": math.log1p(event["amount"]) - 3.5,
        "attempts": event["attempts"],
        f"currency={event['currency']}": 1,
        f"channel={event['channel']}": 1,
        f"hour={time.hour}": 1,
        f"weekday={time.weekday()}": 1,
        f"user={user['id']}": 1,
        f"country={user['country']}": 1,
        f"merchant={merchant['id']}": 1,
        f"mcc={merchant['mcc']}": 1,
    }
    if (distance := event.get("km_from_home")) is not None:
        x["km_from_home"] = distance / 100
    if (age := user["age_days"]) is not None:
        x["age"] = age / 1000
    if device:
        x[f"device={device['id']}"] = x[f"os={device['os']}"] = 1
        x["trusted"] = device["trusted"]
    return x


def message_features():
    from river import feature_extraction

    return feature_extraction.BagOfWords(on="text").transform_one


def score_and_learn(events, features_of, path):
    model = linear_model.LogisticRegression()
    with open(path, "wb") as output:
        for event in events:
            x = features_of(event)
            score = {"id": event["id"], "probability": model.predict_proba_one(x)[True]}
            output.write(encode(score) + b"\n")
            model.learn_one(x, event["label"])


def kafka_python_records(server, topic):
    from kafka import KafkaConsumer, TopicPartition

    consumer = KafkaConsumer(bootstrap_servers=server, max_poll_records=2000)
    consumer.assign([TopicPartition(topic, 0)])
    consumer.seek_to_beginning()
    while True:
        for messages in consumer.poll(100).values():
            yield from (message.value for message in messages)


def confluent_records(server, topic):
    from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition

    settings = {"bootstrap.servers": server, "group.id": "unused", "fetch.queue.backoff.ms": 10}
    consumer = Consumer(settings)
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    while True:
        yield from map(Message.value, consumer.consume(500, 0.1))


def avro_decoder():
    """It has the schema at hand, which is quicker than Confluent's deserializer."""
    import fastavro

    from benchmarks.payments_avro import SCHEMA

    schema = fastavro.parse_schema(SCHEMA)
    return lambda record: fastavro.schemaless_reader(io.BytesIO(record[5:]), schema)


def main(case, *arguments):
    *source, output = arguments
    if case in ("payments", "messages"):
        with open(*source, "rb") as lines:
            features_of = payment_features if case == "payments" else message_features()
            return score_and_learn(map(decode, lines), features_of, output)
    library, server, topic, count = source
    records = confluent_records if library == "confluent" else kafka_python_records
    events = map(avro_decoder() if case == "avro" else decode, records(server, topic))
    return score_and_learn(itertools.islice(events, int(count)), payment_features, output)


if __name__ == "__main__":
    main(*sys.argv[1:])
