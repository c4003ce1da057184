"""The page of a real service on a real topic."""

import re
import sys

from playwright.sync_api import expect

from tests.support.browser import figure
from tests.support.service import SHORT_SESSION, Service, click_stream, produce, until, without

EVENTS = [without(event, "t") | {"old": 0.3} for event in click_stream(3000)]


def stopped_after(seconds):
    """The command line, with another patience for a pause."""
    change = (
        f"from stream_logit.monitoring import arrivals as a; a.SHORTEST_STOP_SECONDS = {seconds}"
    )
    return [sys.executable, "-c", f"{change}; from stream_logit.cli.main import main; main()"]


def keep_sending(broker, topic, records, until_shown, also=lambda: True):
    """A few at a time, as a live stream would."""
    for start in range(0, len(records), 40):
        produce(broker, topic, records[start : start + 40])
        until_shown.page.wait_for_timeout(400)
        if until_shown.is_visible() and also():
            return
    raise AssertionError(until_shown.page.locator("#health").inner_text())


def saying(page, status, reason=""):
    return page.locator(f"[data-status={status}] #health", has_text=reason)


def test_late_labels_are_awaited_judged_and_missed(broker, page):
    topic = broker.create_topic()
    arrivals = [without(event, "label") for event in EVENTS]
    options = ["--label-wait", "1h", "--baseline", "old", "--port", 0]
    with Service("run", broker.url(topic), *options, program=stopped_after(3)) as service:
        page.goto(service.url)
        produce(broker, topic, arrivals[:1])
        service.wait_for("events_total", 1)
        keep_sending(broker, topic, arrivals[1:1000], saying(page, "starting", "first label"))
        expect(page.locator("#window")).to_have_text("No labels yet.")

        produce(broker, topic, arrivals[1000:2000])
        produce(broker, topic, [{"id": e["id"], "label": e["label"]} for e in EVENTS[1000:2000]])
        expect(page.locator("#window")).to_contain_text("last 1,000 labels")
        produce(broker, topic, [event | {"id": f"own-{event['id']}"} for event in EVENTS])
        keep_sending(broker, topic, EVENTS[2000:], saying(page, "healthy", "beats the base rate"))
        expect(figure(page, "Gain over the incumbent")).to_have_text(re.compile(r"^\d\d\.\d%"))

        more = [event | {"id": f"later-{event['id']}"} for event in arrivals]
        missed = saying(page, "degraded", "No labels are arriving")
        keep_sending(
            broker, topic, more, missed, lambda: service.metric("check_failing", 'check="labels"')
        )
        expect(page.locator("#window")).to_contain_text("The latest came")
        expect(saying(page, "degraded", "No events are arriving")).to_be_visible()
        expect(figure(page, "Waiting")).to_have_text(f"{service.metric('waiting_events'):,.0f}")


def test_a_broker_outage_is_shown_from_its_start_to_its_end(broker, page):
    topic = broker.create_topic()
    produce(broker, topic, EVENTS[:1000])
    with Service("run", broker.url(topic), "--port", 0, program=stopped_after(600)) as service:
        page.goto(service.url)
        expect(saying(page, "healthy")).to_be_visible()
        broker.kill()
        try:
            expect(saying(page, "failing", "Kafka")).to_be_visible(timeout=90_000)
            expect(page.locator("#since")).to_contain_text("since")
            expect(page.locator("#quality")).to_have_class("stale")
        finally:
            broker.start()
        produce(broker, topic, EVENTS[1000:])
        expect(saying(page, "healthy")).to_be_visible(timeout=90_000)
        expect(figure(page, "Events")).to_have_text("3,000")


def test_each_worker_of_a_group_shows_its_share_and_sums_up_the_whole(broker, page, group):
    topic = broker.create_topic(2)
    command = ["run", broker.url(topic), *group, *SHORT_SESSION, "--baseline", "old", "--no-state"]
    program = stopped_after(600)
    with Service(*command, program=program) as first, Service(*command, program=program) as second:
        until(lambda: len(first.share) == len(second.share) == 1, "a partition each")
        produce(broker, topic, EVENTS)
        shares = []
        for worker in first, second:
            page.goto(worker.url)
            expect(page.locator("#flow")).to_contain_text("of the group's 3,000")
            expect(page.locator("#model")).to_contain_text(f"one worker of the group {group[1]}")
            expect(saying(page, "healthy")).to_be_visible()
            shares.append(int(figure(page, "Events").inner_text().replace(",", "")))
        assert sum(shares) == 3000
        loss = sum(
            worker.metric("incumbent_evaluated_our_loss_total") for worker in (first, second)
        )
        first.stop()
        summary = second.stop()
    assert summary["evaluated"] == summary["incumbent"]["evaluated"] == 3000
    assert abs(summary["incumbent"]["our_log_loss"] - loss / 3000) < 1e-9
    assert summary["incumbent"]["auc"] == 0.5 < summary["incumbent"]["our_auc_interval"][0]
    assert summary["log_loss"] < summary["baseline_log_loss"]
