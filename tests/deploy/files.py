"""The files under deploy/, read by the tools that will read them in earnest."""

import json
import shutil
import subprocess
from pathlib import Path

import yaml

from tests.support.requirements import require

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
ALERTS = DEPLOY / "prometheus/alerts.yml"
DASHBOARD = DEPLOY / "grafana/posterior-drift.json"

_TOOLS = ROOT / ".cache/tools/bin"  # Where .ci/run installs them.
_PACKAGES = {
    "promtool": "Debian's prometheus package",
    "docker-compose": "conda-forge's docker-compose",
    "kustomize": "conda-forge's kustomize",
}


def run(tool, *arguments):
    """The tool's output, once it has succeeded."""
    program = shutil.which(tool, path=_TOOLS) or require(tool, _PACKAGES[tool])
    result = subprocess.run([program, *arguments], cwd=DEPLOY, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def read_yaml(path):
    return yaml.safe_load(path.read_text())


def alert_rules():
    return [rule for group in read_yaml(ALERTS)["groups"] for rule in group["rules"]]


def compose_services(*files):
    options = [f"--file={file}" for file in files]
    return json.loads(run("docker-compose", *options, "config", "--format=json"))["services"]


def kubernetes_objects(overlay):
    return list(yaml.safe_load_all(run("kustomize", "build", f"kubernetes/{overlay}")))
