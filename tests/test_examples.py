"""The examples, and the Python in the manual, run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.service import read_lines

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
HELPER = "payment_days.py"
EXPECTED = {
    "drift.py": r"^Event 6\d\d\d: The weight of price rose.*\n$",
    "history_then_stream.py": r"After 2000 events, amount adds 0\.01",
    "late_clicks.py": r"Events +20,000\nLearned +19,",
    "multiclass.py": r"Accuracy: (8[5-9]|9\d)\.",
    "river_pipeline.py": r"linear \S+ 0\.6.*\ncubic \S+ 0\.[2-5].*\nits own terms \S+ 0\.[23]",
    "thompson_sampling.py": r"Shown most: \[\('video', [34]\d\d\d\)",
}


def output_of(*command, cwd):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "STREAM_LOGIT_PORT": "0"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    "example", sorted({path.name for path in ROOT.glob("examples/*.py")} - {HELPER})
)
def test_an_example_shows_what_it_says(example, tmp_path):
    output = output_of(sys.executable, ROOT / "examples" / example, cwd=tmp_path)
    assert re.search(EXPECTED[example], output)


def test_the_way_from_shadow_mode_to_live_decisions(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    commands = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/lifecycle.md").read_text(), re.S)
    output = output_of("bash", "-e", "-c", "\n".join(commands), cwd=tmp_path)
    assert "Incumbent" in output
    assert "To undo this, roll back to" in output
    scores, live = (read_lines(tmp_path / name) for name in ("scores.jsonl", "live.jsonl"))
    assert len({score["id"] for score in scores}) == len(scores) == 40_000
    assert len({score["model_version"] for score in live}) == 1
    labels = [row["label"] for row in read_lines(tmp_path / "payments.jsonl") if "label" in row]
    for start in (16_000, 32_000):  # Just after the amendment, and just after the rollback.
        expected = sum(score["probability"] for score in scores[start : start + 1000])
        assert expected == pytest.approx(sum(labels[start : start + 1000]), rel=0.3)


def test_the_kafka_example_goes_end_to_end(broker, tmp_path):
    output = output_of(ROOT / "examples/kafka_end_to_end.sh", broker.address, cwd=tmp_path)
    assert "Position  payments/0: 2,000" in output


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_a_pages_python_runs_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.S)), {})
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in headings]
