"""The consumer that people write by hand: `users_loop.py LIBRARY SERVER TOPIC COUNT`."""

import json
import sys

import prometheus_client
from river import linear_model, metrics, preprocessing


def kafka_python_events(server, topic):
    from kafka import KafkaConsumer

    for message in KafkaConsumer(topic, bootstrap_servers=server, auto_offset_reset="earliest"):
        yield json.loads(message.value)


def confluent_events(server, topic):
    import orjson
    from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

    consumer = Consumer(
        {"bootstrap.servers": server, "group.id": "unused", "fetch.queue.backoff.ms": 10}
    )
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    while True:
        for message in consumer.consume(500, 0.1):
            yield orjson.loads(message.value())


def main(library, server, topic, count):
    events = confluent_events if library == "confluent" else kafka_python_events
    model, loss = (
        preprocessing.StandardScaler() | linear_model.LogisticRegression(),
        metrics.LogLoss(),
    )
    seen = prometheus_client.Counter("events", "Events")
    prometheus_client.Gauge("log_loss", "Log loss").set_function(loss.get)
    for _, x in zip(range(int(count)), events(server, topic), strict=False):
        y = bool(x.pop("label"))
        loss.update(y, model.predict_proba_one(x))
        model.learn_one(x, y)
        seen.inc()


if __name__ == "__main__":
    main(*sys.argv[1:])
