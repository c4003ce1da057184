import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

import polars as pl
import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from stream_logit import Schema
from stream_logit.errors import StateError, StreamLogitError
from stream_logit.streams.contract import Reject
from stream_logit.streams.dead_letters import dead_letters
from stream_logit.streams.kafka import ordering, prefetching
from stream_logit.streams.kafka.connecting import connect
from stream_logit.streams.kafka.source import TopicSource
from stream_logit.streams.kafka.topics import ensure_topic
from stream_logit.streams.opening import open_sink
from stream_logit.streams.options import LIBRARIES, ClientSettings
from stream_logit.streams.sending import send
from tests.streams.messy import messy_table, save
from tests.streams.reading import drain, opened, read, saved
from tests.support.service import until


def produce(broker, topic, numbers, partition=0):
    with closing(KafkaProducer(bootstrap_servers=broker.address)) as producer:
        for n in numbers:
            value = None if n is None else json.dumps({"n": n}).encode()
            producer.send(topic, value, key=b"key", partition=partition)


def consume(broker, topic, count):
    with closing(KafkaConsumer(topic, bootstrap_servers=broker.address, **FROM_START)) as consumer:
        return [next(consumer) for _ in range(count)]


def delete_before(broker, topic, offset):
    with broker.admin() as admin:
        admin.delete_records({TopicPartition(topic, 0): offset})


def take(source, count):
    return drain(source, until=lambda reading: len(reading.rows) >= count).column("n")


FROM_START = {"auto_offset_reset": "earliest", "consumer_timeout_ms": 20_000}


def test_every_partition_of_every_topic_is_read_once(broker, client):
    one, two = broker.create_topic(2), broker.create_topic()
    produce(broker, one, [0, None, 1])
    produce(broker, one, [2], partition=1)
    produce(broker, two, [3])
    address = f"kafka://{broker.address},{broker.address}/{one},{two}"
    with opened(address, client=client, exit_at_end=True) as source:
        assert source.lag() == {f"{one}/0": 3, f"{one}/1": 1, f"{two}/0": 1}
        first = drain(source)
        assert (sum(source.lag().values()), source.fraction_done()) == (0, 1)
        assert source.decoder.fields_seen == ["n"]
    assert sorted(first.column("n")) == [0, 1, 2, 3]
    assert first.faults == [(1, "not_an_object")]
    produce(broker, one, [4], partition=1)
    (other,) = set(LIBRARIES) - {client.library}
    assert read(address, resume=first.state, client=ClientSettings(other)).column("n") == [4]


def test_only_a_new_state_starts_at_the_latest(broker, client):
    topic = broker.create_topic()
    produce(broker, topic, [0])
    first = read(broker.url(topic), client=client, start="latest")
    produce(broker, topic, [1])
    second = read(broker.url(topic), resume=first.state, client=client, start="latest")
    assert (first.rows, second.column("n")) == ([], [1])


def test_a_new_state_starts_at_a_time_and_at_the_end_of_a_partition_that_is_older(broker, client):
    topic, now = broker.create_topic(2), int(time.time())
    with closing(KafkaProducer(bootstrap_servers=broker.address)) as producer:
        for n, (partition, age) in enumerate([(0, 300), (0, 200), (0, 100), (1, 300)]):
            producer.send(topic, b'{"n": %d}' % n, None, [], partition, 1000 * (now - age))
    first = read(broker.url(topic), client=client, start=now - 200.0)
    produce(broker, topic, [4], partition=1)
    second = read(broker.url(topic), resume=first.state, client=client, start=now - 400.0)
    assert (first.column("n"), second.column("n")) == ([1, 2], [4])


def test_aborted_records_and_markers_are_passed(broker, client):
    topic = broker.create_topic()
    with closing(KafkaProducer(bootstrap_servers=broker.address, transactional_id=topic)) as writer:
        writer.init_transactions()
        for n in range(4):
            writer.begin_transaction()
            writer.send(topic, json.dumps({"n": n}).encode()).get()
            writer.abort_transaction() if n % 2 else writer.commit_transaction()
    reading = read(broker.url(topic), client=client)
    assert reading.column("n") == [0, 2]
    assert reading.state["topics"][topic]["positions"][0]["offset"] >= 6


def test_a_gap_stops_the_run_unless_it_may_be_skipped(broker, client):
    topic = broker.create_topic()
    produce(broker, topic, range(2))
    state = read(broker.url(topic), client=client).state
    produce(broker, topic, range(2, 7))
    delete_before(broker, topic, 5)
    with pytest.raises(StateError, match=f"offsets 2 to 4 of {topic}/0.*--skip-gaps"):
        read(broker.url(topic), resume=state, client=client)
    rest = read(broker.url(topic), resume=state, client=client, skip_gaps=True)
    assert (rest.column("n"), rest.state["skipped"]) == ([5, 6], 3)


def test_a_gap_that_opens_mid_run_is_counted(broker, client):
    topic = broker.create_topic()
    for n in range(6):
        produce(broker, topic, [n])
    one_at_a_time = {"max.partition.fetch.bytes": "1"}
    if client.library == "confluent":
        one_at_a_time["queued.min.messages"] = "1"
    client = replace(client, extra=one_at_a_time)
    with opened(broker.url(topic), client=client, skip_gaps=True, exit_at_end=True) as source:
        delete_before(broker, topic, 5)
        numbers = drain(source).column("n")
        assert (numbers[-1], len(numbers) + source.skipped) == (5, 6)
        assert source.skipped > 0


def test_a_recreated_topic_is_noticed_running_or_resumed(broker, client):
    topic = broker.create_topic()
    produce(broker, topic, [0])
    with opened(broker.url(topic), client=client) as source:
        take(source, 1)
        state = saved(source)
        with broker.admin() as admin:
            admin.delete_topics([topic])
        produce(broker, broker.create_topic(name=topic), range(3))
        with pytest.raises(StateError, match="recreated"):
            take(source, 99)
    with pytest.raises(StateError, match=f"'{topic}' was recreated"):
        read(broker.url(topic), resume=state, client=client)


def test_a_mistyped_topic_gets_a_suggestion_and_is_not_created(broker, client):
    topic = broker.create_topic()
    with pytest.raises(StreamLogitError, match=f"does not exist; did you mean '{topic}'"):
        read(broker.url(topic + "s"), client=client)


def test_added_partitions_are_read_from_their_start(broker, client):
    topic = broker.create_topic()
    with opened(broker.url(topic), client=client, start="latest") as source:
        produce(broker, topic, [0])
        assert take(source, 1) == [0]
        broker.add_partitions(topic, 2)
        produce(broker, topic, [1], partition=1)
        produce(broker, topic, [2])
        assert sorted(take(source, 2)) == [1, 2]


def test_sources_and_sinks_outlast_a_broker_restart(broker):
    def write(sink):
        sink.write(pl.DataFrame({"n": [1, 2]}))
        sink.commit()

    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        sources, sinks = [], []
        for client in map(ClientSettings, LIBRARIES):
            topic = broker.create_topic()
            produce(broker, topic, [0])
            sources.append(stack.enter_context(opened(broker.url(topic), client=client)))
            sinks.append(stack.enter_context(closing(open_sink(broker.url(topic), client=client))))
            assert (take(sources[-1], 1), sources[-1].problem()) == ([0], None)
        broker.stop()
        try:
            commits = [pool.submit(write, sink) for sink in sinks]
            for source in sources:
                assert drain(source, until=lambda _, source=source: source.problem()).rows == []
            assert not any(commit.done() for commit in commits)
        finally:
            broker.start()
        for source, commit in zip(sources, commits, strict=True):
            commit.result()
            assert take(source, 2) == [1, 2]
            assert drain(source, until=lambda _, source=source: not source.problem()).rows == []


def test_every_compression(broker, client):
    topic, codecs = broker.create_topic(), ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        with closing(
            open_sink(broker.url(topic), client=replace(client, compression=codec))
        ) as sink:
            sink.write(pl.DataFrame({"codec": [codec * 1000] * 10}))
            sink.commit()
    for library in LIBRARIES:
        reading = read(broker.url(topic), client=ClientSettings(library))
        assert reading.column("codec") == [codec * 1000 for codec in codecs for _ in range(10)]
    (log,) = (broker.folder / "data" / f"{topic}-0").glob("*.log")
    assert log.stat().st_size < 20_000


def test_a_sink_keys_its_rows_by_id(broker, client):
    topic = broker.create_topic()
    rows = [{"id": "é\n", "p": {"a": 0.1}}, {"id": None, "p": {"a": 1e-300}}]
    with closing(open_sink(broker.url(topic), client=client)) as sink:
        sink.write(pl.DataFrame(rows))
        sink.write(dead_letters([Reject("t/0", 1, "too_large", "", b"\x01" * 5_000_000)]))
        sink.commit()
    *records, letter = consume(broker, topic, 3)
    assert [record.key for record in records] == ["é\n".encode(), None]
    assert [json.loads(record.value) for record in records] == rows
    assert json.loads(letter.value)["trimmed"]


def test_no_commit_passes_a_refused_record(broker, client):
    topic = broker.create_topic()
    with closing(open_sink(broker.url(topic), client=client)) as sink:
        broker.configure(topic, {"max.message.bytes": "500"})
        sink.write(pl.DataFrame({"text": ["x" * 1000]}))
        for _ in range(2):
            with pytest.raises(StreamLogitError, match=f"did not reach the topic '{topic}'"):
                sink.commit()


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_a_sent_file_reads_back_exactly(broker, client, tmp_path, caplog, name):
    table = messy_table(3).with_columns(zip=pl.Series(["90210", "01234"] * 700))
    path, fields = save(table, tmp_path / name), Schema(time="t", weight="w")
    address = broker.url(f"sent-{client.library}-{name}")
    sent = send(str(path), address, fields, client=client)
    from_file, from_topic = read(path, fields), read(address, fields, client=client)
    assert from_topic.exactly == from_file.exactly
    assert sent.events + sent.rejected == 1400
    assert sent.rejected + len(from_topic.rejects) == len(from_file.rejects)
    bad = next(reject for reject in from_file.rejects if reject.reason == "bad_weight")
    assert f"{name}:{bad.offset} not sent" in caplog.text


def test_send_writes_plain_json_at_its_pace(broker, write):
    path = write("id,x,city,label\n7,0.1,Oslo,\n7,,,1\n8,1e-7,Rome,spam\n")
    start = time.monotonic()
    assert send(str(path), broker.url("paced"), Schema(), rate=5) == (3, 0)
    assert time.monotonic() - start >= 0.4
    assert [(record.key, json.loads(record.value)) for record in consume(broker, "paced", 3)] == [
        (b"7", {"id": "7", "x": 0.1, "city": "Oslo"}),
        (b"7", {"id": "7", "label": 1}),
        (b"8", {"id": "8", "x": 1e-7, "city": "Rome", "label": "spam"}),
    ]


def test_an_interrupted_send_says_how_far_it_got(broker, write, monkeypatch):
    turns = iter([lambda: None] * 7 + [lambda: signal.default_int_handler(signal.SIGINT, None)])
    monkeypatch.setattr("stream_logit.streams.sending._Pace.wait", lambda _: next(turns)())
    with pytest.raises(StreamLogitError, match="the first 7 events"):
        send(str(write("id,x\n" + "a,1\n" * 20)), broker.url("cut"), Schema())
    assert len(consume(broker, "cut", 7)) == 7


def test_both_libraries_put_a_key_in_the_same_partition(broker, write):
    path = write("id,x\n" + "".join(f"{n},1\n" for n in range(30)))
    for library in LIBRARIES:
        send(str(path), broker.url("keyed"), Schema(), client=ClientSettings(library), partitions=3)
    places = {(record.key, record.partition) for record in consume(broker, "keyed", 60)}
    assert (len(places), len({partition for _, partition in places})) == (30, 3)


def test_partitions_are_merged_by_time_and_resume_after_any_batch(broker, client, monkeypatch):
    """One partition is ten times as dense as the others, so those must be paused."""
    monkeypatch.setattr(ordering, "_PAUSE_BYTES", 2000)
    monkeypatch.setattr(ordering, "_MERGED_EVENTS", 300)
    topic, fields = broker.create_topic(3), Schema(time="t")
    with closing(KafkaProducer(bootstrap_servers=broker.address, batch_size=2000)) as producer:
        for n in range(6000):
            value = json.dumps({"n": n, "t": 1.7e9 + n + 1e6 * (n == 1234)}).encode()
            producer.send(topic, value if n % 500 else b"{", partition=min(n % 12, 2))
    client = replace(client, extra={"max.partition.fetch.bytes": "4000"})
    whole = read(broker.url(topic), fields, client=client)
    assert len(whole.rejects) == 12
    assert sorted(whole.column("n")) == [n for n in range(6000) if n % 500]
    assert [n for n in whole.column("n") if n != 1234] == [
        n for n in range(6000) if n % 500 and n != 1234
    ]
    state, rows, rejects = whole.stops[len(whole.stops) // 2]
    rest = read(broker.url(topic), fields, state, client=client)
    assert (rest.column("n"), len(rest.rejects)) == (whole.column("n")[rows:], 12 - rejects)


def test_a_cluster_may_refuse_the_optional_settings_of_a_topic(broker, client):
    """As MSK Serverless refuses `segment.bytes`. Here the broker refuses the value."""
    name = f"optional-{client.library}"
    with closing(connect([broker.address], client).admin()) as admin:
        topic = ensure_topic(admin, name, 1, {"retention.ms": "-1"}, {"segment.bytes": "1"})
    assert topic.configs["retention.ms"] == "-1"


def test_a_source_that_reads_ahead_stands_after_the_last_batch_returned(
    broker, client, monkeypatch
):
    monkeypatch.setattr(TopicSource, "batch_limit", 10)
    monkeypatch.setattr(prefetching, "_FEWEST_TO_READ_AHEAD", 1)
    topic = broker.create_topic()
    produce(broker, topic, range(30))
    with opened(broker.url(topic), client=client, exit_at_end=True) as source:
        first = drain(source, until=lambda reading: reading.rows)
        until(lambda: source.decoder.types.votes["n"].size > len(first.rows), "reading ahead")
        assert source.schema.types["n"].size == len(first.rows)
        assert saved(source) == first.state
        assert source.positions() == {f"{topic}/0": len(first.rows)}
        assert (source.backlog(), source.finished) == (30 - len(first.rows), False)
    rest = read(broker.url(topic), resume=first.state, client=client)
    assert first.offsets + rest.offsets == list(range(30))
