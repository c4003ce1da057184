import json
import socket
import subprocess
import urllib.request
from contextlib import ExitStack

import pytest

from stream_logit import BayesianLogisticRegression
from stream_logit.service.http import server
from stream_logit.service.published import PublishedState
from tests.support.service import Service, click_stream, without

EVENTS = [without(event, "t") for event in click_stream(500)]


def serve(*options):
    with Service("run", "-", "--no-state", "--port", 0, *options, stdin=subprocess.PIPE) as service:
        service.process.stdin.write("".join(json.dumps(e) + "\n" for e in EVENTS).encode())
        service.process.stdin.flush()
        service.wait_for("learned_total", 500)
        yield service


@pytest.fixture(scope="module")
def service():
    yield from serve()


def test_predict_gives_the_librarys_answer_and_learns_nothing(service):
    model = BayesianLogisticRegression()
    model.learn_many([without(e, "id", "label") for e in EVENTS], [e["label"] for e in EVENTS])
    x = {"price": 130.0, "b": 0.5, "site": "new"}
    status, text = service.request("/predict?explain=true", x | {"price": "130", "label": 1})
    answer = json.loads(text)
    assert status == 200
    assert answer["probability"] == pytest.approx(model.predict_proba_one(x)[True])
    assert (answer["low"], answer["high"]) == pytest.approx(model.predict_interval_one(x))
    assert answer["explanation"] == pytest.approx(model.explain_one(x))
    assert answer["fields"] == model.explained_fields(x)

    answers = json.loads(service.request("/predict", [x] * 2000)[1])
    assert answers == [without(without(answer, "explanation"), "fields")] * 2000
    assert answer["model_version"] == service.metric("learned_total") == 500
    assert service.request("/predict", []) == (200, "[]")


@pytest.mark.parametrize("odd", [b"NaN", b"Infinity", b'"cheap"'])
def test_an_odd_value_is_missing_as_in_the_stream(service, odd):
    missing = json.loads(service.request("/predict", {"price": None})[1])
    answer = json.loads(service.request("/predict", b'{"price": %b}' % odd)[1])
    assert without(answer, "odd_values") == missing
    assert list(answer.get("odd_values", [])) == ["price"] * (odd != b"NaN")


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        (b'{"price": ', 400, "not valid JSON"),
        (b'{"a": "\xff"}', 400, "not valid JSON"),
        (b"[" * 100_000, 400, "nested too deeply"),
        (b"3", 422, "must be a JSON object"),
        ([{}, 3], 422, "event 1: an event must"),
        ([{}] * 10_001, 413, "10,000 events"),
        (b" " * (9 << 20), 413, "8 MiB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_names_its_cause(service, body, status, named):
    answer = service.request("/predict", body)
    assert answer[0] == status
    assert named in json.loads(answer[1])["error"]


def test_it_is_alive_and_ready_on_loopback(service):
    assert service.url.startswith("http://127.0.0.1:")
    assert [service.request(path)[0] for path in ("/healthz", "/readyz")] == [200, 200]


def test_a_softmax_gives_each_class():
    for service in serve("--model", "sgd-softmax"):
        answer = json.loads(service.request("/predict?explain=1", {"price": 200})[1])
        assert answer["prediction"] == "true"
        assert sum(answer["probabilities"].values()) == pytest.approx(1)
        assert answer["explanation"]["true"]["price"] > 0


@pytest.mark.parametrize(
    "sent", [b"", b"POST /pre", b"POST /predict HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\n{"]
)
def test_requests_that_stall_give_their_connections_back(monkeypatch, sent):
    monkeypatch.setattr(server, "REQUEST_SECONDS", 0.5)
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 20)
    published = PublishedState()
    published.scorer = BayesianLogisticRegression()
    with server.serving(published, "127.0.0.1", 0) as url, ExitStack() as opened:
        address = "127.0.0.1", int(url.rpartition(":")[2])
        stalled = [opened.enter_context(socket.create_connection(address, 60)) for _ in range(30)]
        for connection in stalled:
            connection.sendall(sent)
        statuses = {connection.makefile("rb").read()[9:12] for connection in stalled}
        assert statuses <= {b"", b"408", b"503"}
        monkeypatch.setattr(server, "REQUEST_SECONDS", 60)
        assert urllib.request.urlopen(f"{url}/predict", b"{}", 60).status == 200
