import json
import logging
import sys
import uuid

import pytest

from stream_logit import BayesianLogisticRegression
from stream_logit.cli.main import main
from stream_logit.service.join.warm_up import warm_up_join
from stream_logit.service.warm_up import warm_up
from stream_logit.streams.options import LIBRARIES
from tests.support.browser import chromium, watched_page


@pytest.fixture(autouse=True, scope="session")
def compiled_kernels():
    """With an empty cache, the workers of a test would all compile at once, and start too late."""
    warm_up(BayesianLogisticRegression(), explains=True, merges=True)
    warm_up_join()


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capfd, monkeypatch):
    """The command line in this process, which saves starting one. `cli.log` has what it logged."""

    def call(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["stream-logit", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        output, call.log = capfd.readouterr()
        assert exit.value.code == status, call.log
        return json.loads(output) if "--json" in arguments and output else output

    yield call
    logging.getLogger("stream_logit").handlers.clear()


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    with watched_page(browser) as opened:
        yield opened


@pytest.fixture(params=LIBRARIES)
def library(request):
    return request.param


@pytest.fixture
def group():
    """The options of a worker in a new group."""
    return ["--group", f"g{uuid.uuid4().hex[:8]}", "--port", 0, "--json"]
