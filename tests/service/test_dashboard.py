import contextlib
import json
import os
import re
import urllib.error
import urllib.request
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import expect

from stream_logit.service.http.server import serving
from stream_logit.service.lone_worker import LoneWorker
from stream_logit.service.published import PublishedState
from stream_logit.service.settings import Settings, starting_model
from stream_logit.streams.files import text
from tests.support.browser import figure

MARKUP = "<b>a</b>&amp;%{x}"
AWKWARD = [MARKUP, '<img src=x onerror="alert(1)">', 'say "hi"\nthere', "long" * 60]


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

    def run(records, model="bayes", name="events.jsonl", initial=None, **options):
        path, records = tmp_path / name, list(records)
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
        settings = Settings(str(path), starting_model(model, {}, initial), **options)
        with contextlib.ExitStack() as resources:
            worker = LoneWorker(settings, resources)
            while True:
                snapshot = worker.snapshot()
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


def open_feature(page, name):
    page.locator("#weights").get_by_title(name, exact=True).click()
    expect(page.locator("#feature-name")).to_have_text(name)


def search(page, text, note):
    page.get_by_role("searchbox").fill(text)
    expect(page.locator("#table-note")).to_contain_text(note)
    return page.locator("#weights td bdi").all_inner_texts()


def chart(page, name):
    return page.evaluate(f"document.getElementById('{name}-chart').data")


def weight_traces(page):
    """The lines and the bands."""
    traces = chart(page, "weights")
    return [t for t in traces if "fill" not in t], [t for t in traces if "fill" in t]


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
    toggle = page.get_by_role("button", name="Chart a", exact=True)
    for charted, is_pressed in (1, "false"), (2, "true"):
        toggle.click()
        expect(toggle).to_have_attribute("aria-pressed", is_pressed)
        assert len(weight_traces(page)[0]) == charted


def test_drift_is_named_and_marked_and_users_text_stays_text(page, url, learn):
    labels = ["<i>x</i>", "y", "z"]
    records = events(AWKWARD, 6000, flip_at=4000, labels=labels)
    learn(records, "bayes-softmax", name=os.fsdecode(b"<u>\xff.jsonl"))
    show(page, url)
    expect(page.locator("#status")).to_have_text("drifting")
    expect(page.locator("#alarms li")).to_contain_text([f"The weight of {MARKUP} for class"])
    for chart in ("#weights-chart", "#gain-chart"):
        expect(page.locator(f"{chart} .annotation-text")).to_have_text([re.compile("[▲▼]"), MARKUP])
    assert page.locator("#source").inner_text().endswith("<u>\\udcff.jsonl")
    names = set(page.locator("#weights bdi").all_inner_texts())
    assert names > {MARKUP, AWKWARD[1], 'say "hi"\\nthere'}
    assert page.locator("main :is(img, i, u)").count() == 0

    last = "{curveNumber: chart.data.findIndex((t) => t.hovertext), pointNumber: 5}"
    page.locator("#weights-chart").evaluate(f"(chart) => Plotly.Fx.hover(chart, [{last}])")
    expect(page.locator("#weights-chart .hovertext")).to_contain_text(f"{MARKUP} at event")

    page.locator("#alarms button").click()
    expect(page.locator("#effect-chart .xtitle")).to_have_text(MARKUP)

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
    expect(page.locator("#problems li")).to_contain_text(["(not_an_object) 1 record rejected"])
    open_feature(page, "a")
    expect(page.locator("#effect-chart")).to_be_hidden()


def test_of_300_features_those_that_matter_come_first_and_any_can_be_found(page, url, learn):
    records = events([f"f{i}" for i in range(300)], 2000)
    learn(records)
    show(page, url)
    expect(page.locator("#table-note")).to_contain_text("of 300 features")
    assert page.locator("#weights bdi").all_inner_texts()[:2] == ["f0", "f1"]
    assert len(weight_traces(page)[0]) == 5
    found = search(page, "F26", "11 matches")
    assert (found[0], set(found[1:])) == ("f26", {f"f26{i}" for i in range(10)})
    open_feature(page, "f264")
    first, *_, last = chart(page, "history")[1]["x"]
    assert first <= 500 < last == 2000
    assert len(chart(page, "effect")[1]["x"]) == 101
    deviation = np.std([record["f264"] for record in records])
    assert float(figure(page, "Deviation").inner_text()) == pytest.approx(deviation, rel=1e-3)
    assert search(page, "nothing", "0 matches") == []


def test_a_long_tail_gets_a_log_axis_terms_a_key_and_a_search_the_same_bars(page, url, learn):
    chance = np.random.default_rng(0)
    x = chance.normal(size=(6000, 2))
    labels = chance.logistic(size=6000) < 2 * x[:, 0] + 0.2 * x[:, 1]
    rows = zip(np.exp(3.5 + 1.3 * x[:, 0]).tolist(), x[:, 1].tolist(), labels.tolist(), strict=True)
    learn({"amount": amount, "weak": weak, "label": y} for amount, weak, y in rows)
    show(page, url)
    expect(page.locator("#terms-note")).to_contain_text("is a ramp from 0")
    open_feature(page, "amount")
    curve = chart(page, "effect")[1]
    assert curve["customdata"][50] == pytest.approx(np.exp(3.5), rel=0.3)
    assert np.diff(curve["x"]) == pytest.approx(curve["x"][1] - curve["x"][0])
    expect(page.locator("#effect-chart .xtick")).to_contain_text(["10", "100"])
    bar = page.locator("#weights tr", has=page.get_by_title("weak", exact=True)).locator(
        ".interval"
    )
    style = bar.get_attribute("style")
    search(page, "weak", "match")
    assert bar.get_attribute("style") == style


def test_a_search_past_the_limit_of_names_says_so(page, url, learn, monkeypatch):
    monkeypatch.setattr("stream_logit.features.vocabulary.NAMED_COLUMNS", 50)
    learn({"user": f"u{i}", "label": i % 2} for i in range(100))
    show(page, url)
    assert search(page, "u99", "Later ones share weights") == []


def test_a_name_says_that_it_is_loading_until_its_panel_shows(page, url, learn):
    learn(events(["a", "b"], 500))
    show(page, url)
    name = page.locator("#weights").get_by_title("a", exact=True)
    assert name.evaluate("(button) => (button.click(), button.ariaBusy)") == "true"
    expect(page.locator("#feature-name")).to_have_text("a")
    expect(page.locator("[aria-busy]")).to_have_count(0)


def test_a_field_groups_its_categories_and_shows_them_against_its_mean(page, url, learn):
    chance = np.random.default_rng(0)
    shops = chance.integers(6, size=6000)
    labels = chance.logistic(size=6000) < 0.4 * shops
    learn({"shop": f"s{shop}", "label": bool(y)} for shop, y in zip(shops, labels, strict=True))
    show(page, url)
    expect(page.locator("#weights .field")).to_contain_text(["shopagainst its meanmore"])
    page.get_by_role("button", name="more").click()
    expect(page.locator("#weights .category")).to_have_count(6)
    open_feature(page, "shop=s5")
    (dots,) = chart(page, "effect")
    assert dots["x"] == pytest.approx(0.4 * np.arange(6) - 1, abs=0.25)
    assert max(dots["error_x"]["array"]) < 0.3


def test_rare_positives_have_a_log_scale_an_incumbent_and_no_lone_accuracy(page, url, learn):
    chance = np.random.default_rng(0)
    x = chance.normal(size=20_000)
    labels = chance.logistic(size=len(x)) < 1.5 * x - 5.5
    rows = zip(x.tolist(), labels.tolist(), strict=True)
    learn(({"x": a, "old": 0.01, "label": y} for a, y in rows), fields={"baseline": "old"})
    show(page, url)
    expect(page.locator("#status")).to_have_text("healthy")
    expect(page.locator("#window")).to_contain_text(f"20,000 labels, {labels.sum()} of them")
    assert float(figure(page, "Gain over the incumbent").inner_text().rstrip("%")) > 10
    assert page.evaluate("document.getElementById('calibration-chart').layout.xaxis.type") == "log"
    assert len(chart(page, "calibration")[1]["x"]) >= 6
    expect(page.get_by_text("Accuracy")).to_contain_text(["for the commonest class"])


def test_a_frozen_model_can_be_healthy(page, url, learn):
    records = events(["a", "b"])
    learn(records[2000:], initial={"model": learn(records[:2000]).to_state()}, no_learn=True)
    show(page, url)
    expect(page.locator("#status")).to_have_text("healthy")
    expect(figure(page, "Learned")).to_have_text("0")


def test_odd_values_show_their_field_an_example_and_that_they_go_on(page, url, learn):
    records = events(["a", "b"])
    learn([*records[:-500], *(record | {"b": "<i>lots"} for record in records[-500:])])
    show(page, url)
    expect(page.locator("#status")).to_have_text("degraded")
    expect(page.locator("#since")).to_contain_text("since")
    text = re.compile(r"b 500 odd values .* still happening'<i>lots' is not a number")
    expect(page.locator("#problems li")).to_have_text([text, re.compile("b has no value in 100")])


def test_marks_are_true_to_class_kind_and_age_and_legible_on_a_phone(page, url, learn, monkeypatch):
    chance = np.random.default_rng(0)
    x = chance.normal(size=(7000, 4))
    x[5000:, 1] += 2
    logits = np.outer(x[:, 0] * np.where(np.arange(7000) < 4000, 2, -2), [0, 0, 0, 1])
    labels = (logits + chance.gumbel(size=logits.shape)).argmax(axis=1)
    days = [f"{'customer.profile.' * 6}opened_in_{n}_days" for n in (30, 90)]
    records = [
        dict(zip(["a", "b", *days], row, strict=True)) | {"gone": row[2], "label": "wxyz"[k]}
        for row, k in zip(x.tolist(), labels, strict=True)
    ]
    for record in records[5600:]:
        del record["gone"]
    learn(records, "bayes-softmax")
    page.set_viewport_size({"width": 360, "height": 700})
    show(page, url)
    expect(page.get_by_role("combobox")).to_have_value("z")
    expect(page.locator("#weights mark")).to_have_count(3)
    assert len(set(names := page.locator("#weights bdi").all_inner_texts())) == len(names)
    notes = page.locator("#weights-chart .annotation-text")
    expect(notes).to_have_text(["▼", "◆", "◆", "gone"])
    *marks, name = (note.bounding_box() for note in notes.all())
    assert all(name["y"] + name["height"] <= mark["y"] + 1 for mark in marks)

    page.get_by_role("combobox").select_option("x")
    expect(page.locator("#weights mark")).to_have_count(2)
    assert set(page.locator("#weights mark").all_inner_texts()) == {"input mean", "vanished"}
    monkeypatch.setattr("stream_logit.monitoring.health.is_news", lambda *_: False)
    learn(records, "bayes-softmax")
    expect(page.locator("#weights mark")).to_have_text(["missing"])  # "gone" is still gone.


def broken(records):
    """From event 3,000 on, a is null and fee has jumped."""
    return [r | ({"fee": 5} if r["id"] < 3000 else {"a": None, "fee": 100}) for r in records]


def test_a_feature_that_is_named_beside_another_does_not_take_its_mark(page, url, learn):
    learn(broken(events(["a", "b"])))
    show(page, url)
    expect(page.locator("#alarms li").last).to_contain_text(re.compile("a is missing.* fee"))
    expect(page.locator("#weights tr", has_text="fee").locator("mark")).to_have_text("changed")


def test_a_field_that_stays_null_stays_marked_after_its_alarm(page, url, learn, monkeypatch):
    monkeypatch.setattr("stream_logit.monitoring.health.is_news", lambda *_: False)
    learn(broken(events(["a", "b"])))
    show(page, url)
    text = re.compile("a has no value in 100.0% of recent events still happeningUp from 0")
    expect(page.locator("#problems li")).to_have_text([text])
    expect(page.locator("#weights tr:has(mark) td bdi")).to_have_text(["a"])
    expect(page.locator("#weights mark")).to_have_text(["missing"])


def test_focus_and_choices_stay_with_their_feature_while_rows_sort_anew(page, url, learn):
    records = events(["a", "b", "c"], 1000)
    learn(records)
    show(page, url)
    page.get_by_role("searchbox").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    toggle, names = page.get_by_role("button", name="Chart a"), page.locator("#weights bdi")
    expect(toggle).to_have_attribute("aria-pressed", "false")
    learn([record | {"a": record["c"], "c": record["a"]} for record in records * 2])
    expect(figure(page, "Events")).to_have_text("2,000")
    expect(toggle).to_be_focused()
    expect(names.first).to_have_text("a")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#feature-card")).to_be_focused()
    expect(names.first).to_have_text("c")
    expect(toggle).to_have_attribute("aria-pressed", "false")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="a", exact=True)).to_be_focused()


@pytest.mark.parametrize(
    ("query", "status"),
    [('{"opened": 99999999999, "charted": [-1, 1, 0], "label": "?"}', 200), ("[", 400)],
)
def test_a_query_for_what_is_not_there_is_no_crash(url, learn, query, status):
    learn(events(["a", "b"], 100))
    try:
        answer = urllib.request.urlopen(f"{url}/dashboard/view.json?query={quote(query)}")
    except urllib.error.HTTPError as error:
        answer = error
    assert answer.status == status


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
