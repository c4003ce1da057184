import re

import pytest

from tests.deploy.files import DEPLOY, ROOT, alert_rules, read_yaml, run

CASES = sorted((DEPLOY / "prometheus/tests").glob("*.yml"))


@pytest.mark.parametrize("cases", CASES, ids=lambda path: path.stem)
def test_alerts_fire_when_they_should(cases):
    assert "SUCCESS" in run("promtool", "test", "rules", cases)


def test_prometheus_accepts_its_configuration():
    report = run("promtool", "check", "config", "--lint-fatal", "prometheus/prometheus.yml")
    assert f"{len(alert_rules())} rules found" in report


def test_every_alert_is_tested_a_minute_before_it_fires_and_as_it_does():
    tested = set()
    for scenario in (scenario for path in CASES for scenario in read_yaml(path)["tests"]):
        fires = {
            (check["alertname"], int(check["eval_time"].removesuffix("m"))): "exp_alerts" in check
            for check in scenario["alert_rule_test"]
        }
        tested |= {
            alert
            for (alert, minute), is_firing in fires.items()
            if is_firing and fires.get((alert, minute - 1)) is False
        }
    assert tested == {rule["alert"] for rule in alert_rules()}


def test_every_alert_links_to_its_own_runbook_entry():
    entries = re.findall(r"^## (StreamLogit\w+)$", (ROOT / "docs/alerts.md").read_text(), re.M)
    links = {rule["alert"]: rule["annotations"]["runbook"] for rule in alert_rules()}
    assert links == {alert: f"docs/alerts.md#{alert.lower()}" for alert in entries}
