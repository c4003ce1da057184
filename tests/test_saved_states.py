"""State that a release has saved opens in every later one. Never write these files again."""

import json
import shutil
from pathlib import Path

import pytest

from stream_logit import load
from stream_logit.models import archive
from stream_logit.models.saving import LEARNERS
from stream_logit.service.group.ledger import Increment, Ledger
from tests.support.service import run, write_lines

pytestmark = pytest.mark.parametrize("version", range(1, archive.FORMAT_VERSION + 1))
SAVED = Path(__file__).with_name("saved")


def assert_as_saved(model, version, name):
    expected = json.loads((SAVED / str(version) / "expected.json").read_text())
    probability = model.predict_proba_one(expected["event"])[True]
    assert probability == pytest.approx(expected["probabilities"][name])


@pytest.mark.parametrize("name", LEARNERS)
def test_a_model_predicts_as_it_did_and_goes_on_learning(version, name):
    model = load(SAVED / str(version) / f"{name}.model")
    assert_as_saved(model, version, name)
    model.learn_one({"amount": 1.0, "new": "name"}, True)
    assert model.n_learned == 101


def test_a_groups_log_adds_up_as_it_did(version):
    folder = SAVED / str(version)
    ledger = Ledger.from_state(archive.read(folder / "group.snapshot"))
    ledger.apply(Increment.from_state(archive.read(folder / "group.increment")))
    assert_as_saved(ledger.model, version, "group")


def test_a_state_folder_goes_on_with_its_waiting_events(version, tmp_path):
    folder = shutil.copytree(SAVED / str(version), tmp_path / "saved")
    labels = [{"id": f"e{i}", "label": 1} for i in range(19, 30)]
    write_lines(folder / "events.jsonl", labels, "ab")
    options = ["--state", "state", "--label-wait", "1h", "--time", "t"]
    summary = run("events.jsonl", *options, cwd=folder)
    assert (summary["events"], summary["learned"], summary["waiting"]) == (30, 30, 0)
    assert summary["label_outcomes"] == {"joined": 30, "duplicate": 1}
