import logging
import re
from contextlib import closing
from dataclasses import replace

import polars as pl
import pytest

from stream_logit.errors import StreamLogitError
from stream_logit.streams.kafka.confluent import admin
from stream_logit.streams.kafka.kafka_python import connection
from stream_logit.streams.kafka.protocols import CONNECT_SECONDS
from stream_logit.streams.opening import open_sink
from stream_logit.streams.options import SASL_MECHANISMS, ClientSettings, SourceOptions
from tests.streams.reading import read
from tests.support.broker import HOST, PASSWORD, USERNAME, free_ports, make_certificate

LOGIN = {"sasl_username": USERNAME, "sasl_password": PASSWORD}


def round_trip(broker, listener, client):
    address = broker.url(broker.create_topic(), listener)
    with closing(open_sink(address, client=client)) as sink:
        sink.write(pl.DataFrame({"n": [1]}))
        sink.commit()
    return read(address, client=client)


def test_tls_with_a_client_certificate(broker, client):
    files = {"tls_ca": broker.certificate, "tls_cert": broker.certificate, "tls_key": broker.key}
    assert round_trip(broker, "TLS", replace(client, **files)).column("n") == [1]


@pytest.mark.parametrize("mechanism", SASL_MECHANISMS)
def test_sasl_over_tls_leaks_no_password(broker, client, mechanism, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    client = replace(client, tls_ca=broker.certificate, sasl_mechanism=mechanism, **LOGIN)
    reading = round_trip(broker, "SASLTLS", client)
    assert reading.column("n") == [1]
    assert PASSWORD not in f"{caplog.text} {reading.state} {SourceOptions(client=client)}"
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "fault", ["no broker", "password", "authority", "no certificate", "no TLS"]
)
def test_a_failure_to_connect_is_one_line_with_its_fix(
    broker, client, tmp_path, capfd, monkeypatch, fault
):
    if fault == "authority":
        make_certificate(tmp_path / "other.pem", tmp_path / "key.pem")
    address, settings, fix = {
        "no broker": (f"kafka://{HOST}:{free_ports(1)[0]}/t", {}, "broker is running"),
        "password": (broker.url("t", "SASL"), LOGIN | {"sasl_password": "hunter2"}, "password$"),
        "authority": (broker.url("t", "TLS"), {"tls_ca": tmp_path / "other.pem"}, "--tls-ca"),
        "no certificate": (broker.url("t", "TLS"), {"tls_ca": broker.certificate}, "--tls"),
        "no TLS": (broker.url("t", "TLS"), {}, "expects --tls"),
    }[fault]
    for seconds in (1, CONNECT_SECONDS):  # A busy broker may not refuse within the first.
        for module in (admin, connection):
            monkeypatch.setattr(module, "CONNECT_SECONDS", seconds)
        with pytest.raises(StreamLogitError, match=r"^cannot connect to Kafka at ") as raised:
            read(address, client=replace(client, **settings))
        assert "hunter2" not in str(raised.value)
        if re.search(fix, str(raised.value)):
            break
    raised.match(fix)
    assert capfd.readouterr().err == ""


def test_any_setting_passes_through(broker, client):
    user, password = {
        "kafka-python": ("sasl_plain_username", "sasl_plain_password"),
        "confluent": ("sasl.username", "sasl.password"),
    }[client.library]
    extra = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "linger.ms": "1"}
    client = replace(client, extra=extra | {user: USERNAME, password: PASSWORD})
    assert round_trip(broker, "SASL", client).column("n") == [1]
    assert PASSWORD not in repr(client)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"extra": {"no.such.thing": "1"}}, "no.such.thing"),
        ({"extra": {"linger.ms": "soon"}}, "linger.ms|buffering"),
        ({"extra": {"auto.offset.reset": "latest"}}, "use --start"),
        ({"tls_ca": "absent.pem"}, "--tls-ca absent.pem"),
        ({"tls_cert": "absent.pem"}, "--tls-cert absent.pem"),
        ({"sasl_username": "me"}, "STREAM_LOGIT_SASL_PASSWORD"),
        ({"compression": "rar"}, "--compression"),
    ],
)
def test_bad_settings_are_named(broker, client, settings, message):
    with pytest.raises(StreamLogitError, match=message):
        open_sink(broker.url("unused"), client=replace(client, **settings))


@pytest.mark.parametrize(
    "address",
    [
        f"kafka://me:hunter2@{HOST}:1/t",
        f"kafka://me:hunter2/x@{HOST}:1/t",
        f"kafka://{HOST}:1/t?password=hunter2",
        f"kafka://{HOST}:hunter2/t",
        f"kafka://{HOST}:1",
        f"kafkas://me:hunter2@{HOST}:1/t",
    ],
)
def test_a_bad_address_is_refused_without_being_repeated(address):
    with pytest.raises(StreamLogitError, match=r"Kafka address|not supported") as raised:
        read(address, client=ClientSettings())
    assert "hunter2" not in str(raised.value)
