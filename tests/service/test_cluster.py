"""Three brokers with ACLs, and Apache's default of one replica."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

import pytest

from stream_logit.streams.kafka.connecting import connect
from stream_logit.streams.kafka.protocols import KafkaError, Partition
from stream_logit.streams.kafka.survey import patiently
from stream_logit.streams.options import LIBRARIES, ClientSettings
from tests.support.cluster import LOGIN, Cluster
from tests.support.service import click_stream, consume, produce, without

STREAM = click_stream(300)


@pytest.fixture(scope="module")
def cluster(broker, tmp_path_factory):
    """`broker` has checked that Java and Maven are there."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.mark.parametrize("in_group", [False, True])
def test_the_documented_acls_suffice_and_new_topics_are_replicated(
    cluster, cli, group, library, in_group
):
    views, clicks = cluster.create_topic(2), cluster.create_topic(2)
    scores, dead = f"{views}-scores", f"{views}-dead"
    cluster.allow_as_documented([views, clicks], [scores, dead], group[1] if in_group else None)
    produce(cluster, views, [b"{", *(without(event, "label") for event in STREAM)])
    produce(cluster, clicks, [{"id": event["id"], "label": event["label"]} for event in STREAM])
    options = ["--labels", cluster.url(clicks), "--label-wait", "1h", "--kafka-client", library]
    options += ["--output", cluster.url(scores), "--dead-letter", cluster.url(dead), *LOGIN]
    summary = cli(
        "run", cluster.url(views), *options, *group[0 if in_group else 2 :], "--exit-at-end"
    )
    assert (summary["learned"], len(consume(cluster, scores)), len(consume(cluster, dead))) == (
        300,
        300,
        1,
    )
    assert "cannot" not in cli.log

    own = {f"stream-logit.{group[1]}.{role}": n for role, n in [("model", 1), ("waiting", 2)]}
    for topic, count in ({scores: 2} | (own if in_group else {})).items():
        assert [len(part["replica_nodes"]) for part in cluster.partitions(topic)] == [3] * count
        assert cluster.configs(topic)["min.insync.replicas"] == "2"


def test_a_group_that_may_not_read_settings_goes_on_and_says_so(cluster, cli, group, library):
    topic, own = cluster.create_topic(), f"stream-logit.{group[1]}."
    cluster.allow("TOPIC", own, "CREATE", "READ", "WRITE", "DELETE")
    cluster.allow("TRANSACTIONAL_ID", own, "WRITE")
    cluster.allow("GROUP", group[1], "READ")
    command = [
        "run",
        cluster.url(topic),
        *group,
        *LOGIN,
        "--kafka-client",
        library,
        "--exit-at-end",
    ]
    cluster.allow("TOPIC", topic, "READ")
    produce(cluster, topic, STREAM)
    assert cli(*command)["learned"] == 300
    assert "allow DescribeConfigs" in cli.log


def test_a_dead_leader_is_an_error_stops_no_start_and_is_found_on_its_return(cluster, cli):
    topic = cluster.create_topic()
    produce(cluster, topic, STREAM)
    leader, partition = cluster.leader(topic), Partition(topic, 0)
    servers = [node.address for node in cluster.nodes if node is not leader]
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        clients = [connect(servers, ClientSettings(library)) for library in LIBRARIES]
        admins = [stack.enter_context(closing(client.admin())) for client in clients]
        for admin in admins:
            assert patiently(partial(admin.offsets, [partition], end=True)) == {partition: 300}
        with leader.frozen():
            for asking in [pool.submit(admin.offsets, [partition], end=True) for admin in admins]:
                assert (
                    isinstance(asking.exception(), KafkaError) or asking.result()[partition] == 300
                )
        leader.kill()
    url = f"kafka://{','.join(servers)}/{topic}"
    for library in reversed(LIBRARIES):
        options = ["--kafka-client", library, "--no-state", "--exit-at-end", "--port", 0, "--json"]
        assert cli("run", url, *options)["learned"] == 300

    with ExitStack() as stack:  # These have never heard of the dead broker.
        admins = [stack.enter_context(closing(client.admin())) for client in clients]
        leader.start()
        spread = cluster.create_topic(3)
        assert leader.number in [part["leader_id"] for part in cluster.partitions(spread)]
        ends = {Partition(spread, number): 0 for number in range(3)}
        for admin in admins:
            assert patiently(partial(admin.offsets, ends, end=True)) == ends
