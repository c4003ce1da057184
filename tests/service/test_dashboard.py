import contextlib
import json
import os
import re
import urllib.error
import urllib.request

import numpy as np
import pytest
from playwright.sync_api import expect

from stream_logit.service.http.server import serving
from stream_logit.service.lone_worker import LoneWorker
from stream_logit.service.published import PublishedState
from stream_logit.service.settings import Settings, starting_model
from stream_logit.streams.files import text
from tests.support.browser import chromium, watched_page

MARKUP = "<b>a</b>&amp;%{x}"
AWKWARD = [MARKUP, '<img src=x onerror="alert(1)">', 'say "hi"\nthere', "long" * 60]


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    with watched_page(browser) as opened:
        yield opened


@pytest.fixture
def published():
    return PublishedState()


@pytest.fixture
def url(published):
    with serving(published, "127.0.0.1", 0) as address:
        yield address


@pytest.fixture
def learn(published, tmp_path, monkeypatch):
    """Takes records through a worker, which reports before and after each 500."""
    monkeypatch.setattr(text, "JSON_ROWS", 500)
    monkeypatch.setattr("stream_logit.service.published.HELD_UP_SECONDS", float("inf"))

    def run(records, model="bayes", name="events.jsonl", **options):
        path = tmp_path / name
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
        settings = Settings(str(path), starting_model(model, {}, None), **options)
        with contextlib.ExitStack() as resources:
            worker = LoneWorker(settings, resources)
            while True:
                snapshot = worker.monitor.snapshot(worker.progress())
                published.publish(snapshot, worker.model)
                if worker.finished or not records:
                    return worker.model
                worker.work()

    return run


def events(names, count=4000, flip_at=None, labels=(False, True), units=1.0):
    """The first feature has a weight of 1.5 until it flips, and the second one of -1."""
    chance = np.random.default_rng(0)
    x = chance.normal(size=(count, len(names)))
    first = np.where(np.arange(count) < (flip_at or count), 1.5, -1.5)
    logits = np.outer(first * x[:, 0] - x[:, 1], np.arange(len(labels)))
    drawn = (logits + chance.gumbel(size=logits.shape)).argmax(axis=1)
    rows = (x * units).round(6).tolist()
    return [
        dict(zip(names, row, strict=True)) | {"id": i, "label": labels[k]}
        for i, (row, k) in enumerate(zip(rows, drawn, strict=True))
    ]


def show(page, url):
    page.goto(url)
    page.wait_for_selector("#throughput-chart .main-svg")


def weight_traces(page):
    """The lines and the bands."""
    traces = page.evaluate("document.getElementById('weights-chart').data")
    return [t for t in traces if "fill" not in t], [t for t in traces if "fill" in t]


def figure(page, name):
    return page.locator("#figures > div", has=page.get_by_text(name, exact=True)).locator("b")


def test_page_follows_the_service_from_its_start_to_its_end(page, published, learn):
    with serving(published, "127.0.0.1", 0) as url:
        page.goto(url)
        expect(page.locator("#reason")).to_have_text("The service is loading its model.")
        learn([])
        expect(page.locator("#reason")).to_have_text("Waiting for the first event.")
        expect(figure(page, "AUC")).to_have_text("–")  # noqa: RUF001
        learn(events(["a", "b"]))
        expect(page.locator("#status")).to_have_text("healthy")
        expect(figure(page, "Events")).to_have_text("4,000")
    expect(page.locator("#status")).to_have_text("unreachable")
    expect(page.locator("#reason")).to_contain_text("The figures below are from")


def test_weights_in_any_units_share_one_axis_and_keep_their_own_units(page, url, learn):
    model = learn(events(["cents", "share"], units=np.array([1e4, 1e-2])))
    show(page, url)
    lines, bands = weight_traces(page)
    assert [line["y"][-1] for line in lines] == pytest.approx([1.5, -1], rel=0.4)
    assert len(bands) == 2
    mean, reach = page.locator("#weights td.mean").first.inner_text().split("±")
    assert float(mean) == pytest.approx(model.weights["cents"], rel=0.01)
    expected_reach = 1.96 * model.weights_std["cents"]
    assert float(reach.replace("\N{MINUS SIGN}", "-")) == pytest.approx(expected_reach, rel=0.05)


def test_a_click_takes_a_weight_off_the_chart_and_puts_it_back(page, url, learn):
    learn(events(["a", "b"]))
    show(page, url)
    for charted in (1, 2):
        page.get_by_role("button", name="a", exact=True).click()
        assert len(weight_traces(page)[0]) == charted


def test_drift_is_named_and_marked_and_users_text_stays_text(page, url, learn):
    labels = ["<i>x</i>", "y", "z"]
    records = events(AWKWARD, 6000, flip_at=4000, labels=labels)
    learn(records, "bayes-softmax", name=os.fsdecode(b"<u>\xff.jsonl"))
    show(page, url)
    expect(page.locator("#status")).to_have_text("drifting")
    expect(page.locator("#alarms li")).to_contain_text([f"The weight of {MARKUP} for class"])
    for chart in ("#weights-chart", "#loss-chart"):
        expect(page.locator(f"{chart} .annotation-text")).to_have_text(
            [re.compile(". <b>a</b>&amp;%")]
        )
    assert page.locator("#source").inner_text().endswith("<u>\\udcff.jsonl")
    names = set(page.locator("#weights bdi").all_inner_texts())
    assert names > {MARKUP, AWKWARD[1], 'say "hi"\\nthere'}
    assert page.locator("main :is(img, i, u)").count() == 0

    last = "{curveNumber: chart.data.findIndex((t) => t.hovertext), pointNumber: 5}"
    page.locator("#weights-chart").evaluate(f"(chart) => Plotly.Fx.hover(chart, [{last}])")
    expect(page.locator("#weights-chart .hovertext")).to_contain_text(f"{MARKUP} → ")

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_sgd_has_no_bands_and_late_labels_and_rejects_are_counted(page, url, learn):
    unlabelled = [{"id": f"late-{i}", "a": 1.0} for i in range(3)]
    learn([*events(["a", "b"]), *unlabelled, ["not an object"]], "sgd", label_wait=3600)
    show(page, url)
    lines, bands = weight_traces(page)
    assert (len(lines), len(bands)) == (2, 0)
    assert "±" not in page.locator("#weights").inner_text()
    expect(page.locator("#divergence-chart")).to_be_hidden()
    expect(figure(page, "Waiting")).to_have_text("3")
    expect(figure(page, "Rejected")).to_have_text("1")


def test_of_500_features_those_that_matter_come_first(page, url, learn):
    learn(events([f"f{i}" for i in range(500)], 1000))
    show(page, url)
    expect(page.locator("#table-note")).to_contain_text("The top 50 of 500 features")
    assert page.locator("#weights bdi").all_inner_texts()[:2] == ["f0", "f1"]
    assert len(weight_traces(page)[0]) == 5


def test_page_works_behind_a_prefix_and_can_load_from_nowhere_else(page, url, learn):
    learn(events(["a", "b"], 500))
    prefix, requested = f"{url}/team/fraud/", []

    def proxy(route):
        requested.append(route.request.url)
        route.fulfill(response=route.fetch(url=route.request.url.replace(prefix, f"{url}/")))

    page.route("**/*", proxy)
    show(page, prefix)
    page.unroute_all(behavior="wait")
    assert all(address.startswith(prefix) for address in requested)
    with urllib.request.urlopen(url) as response:
        rules = [rule.split() for rule in response.headers["content-security-policy"].split(";")]
    assert ["default-src", "'none'"] in rules
    assert {source for _, *sources in rules for source in sources} == {
        "'none'",
        "'self'",
        "'unsafe-inline'",
    }


@pytest.mark.parametrize("name", ["absent.js", "..%2Froutes.py", "..", "%00"])
def test_only_the_pages_own_files_are_served(url, name):
    with pytest.raises(urllib.error.HTTPError, match="404"):
        urllib.request.urlopen(f"{url}/dashboard/{name}")
