"""A real Prometheus server for tests."""

import contextlib
import json
import re
import subprocess
import tempfile
import time
import urllib.parse
import urllib.request
from pathlib import Path

from tests.support.requirements import require

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Prometheus:
    def __init__(self, url, targets):
        self.url, self._targets, self._held_at = url, targets, None

    def query(self, expression):
        """The series that match, as (labels, value) pairs. A bad expression raises."""
        return self._ask(expression, self._held_at)

    def wait_for(self, expression, timeout=30):
        """The first answer from now on that has any series."""
        return _until(lambda: self._ask(expression), timeout, f"data for {expression}")

    def hold(self):
        """Have `query` answer for one moment, at which each target's last scrape had succeeded.

        A scrape gets no longer than the interval, and one that fails hides its target's series.
        """

        def whole_moment():
            now = round(time.time(), 3)
            self.wait_for(f"min(timestamp(up)) > {now}")  # A scrape is dated by its start.
            return self._ask(f"sum(up) == {len(self._targets)}", now) and now

        self._held_at = _until(whole_moment, 60, "a scrape of every target")

    def _ask(self, expression, moment=None):
        query = urllib.parse.urlencode({"query": expression, "time": moment or ""})
        with _DIRECT.open(f"{self.url}/api/v1/query?{query}", timeout=60) as response:
            result = json.load(response)["data"]["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]


@contextlib.contextmanager
def prometheus(*targets, interval="200ms", rule_files=()):
    """Scrape each `host:port` as the job `stream-logit`, from a free loopback port."""
    program = require("prometheus", "Debian's prometheus package")
    settings = {
        "global": {"scrape_interval": interval, "evaluation_interval": interval},
        "rule_files": [str(Path(path).resolve()) for path in rule_files],
        "scrape_configs": [{"job_name": "stream-logit", "static_configs": [{"targets": targets}]}],
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "prometheus.yml").write_text(json.dumps(settings))  # JSON is also YAML.
        command = [
            program,
            f"--config.file={folder / 'prometheus.yml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            "--web.listen-address=127.0.0.1:0",
        ]
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen(command, stdout=log, stderr=log) as process,
        ):
            try:
                address = _until(lambda: _address(process, folder / "log"), 30, "Prometheus")
                yield Prometheus(f"http://{address}", targets)
            finally:
                process.kill()


def _address(process, log_path):
    """Where the server listens, once its log says that it is ready."""
    log = log_path.read_text()
    if process.poll() is not None:
        raise RuntimeError(f"Prometheus stopped:\n{log}")
    listening = re.search(r"Listening on.*address=(127\.0\.0\.1:\d+)", log)
    return listening and "Server is ready" in log and listening[1]


def _until(attempt, timeout, what):
    deadline = time.monotonic() + timeout
    while not (result := attempt()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} seconds for {what}")
        time.sleep(0.1)
    return result
