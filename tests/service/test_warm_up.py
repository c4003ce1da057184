"""A kernel that is first called during a commit would stall the worker while it compiles."""

import subprocess
import sys

GROUP_ROUND = """
import gc
from numba.core.dispatcher import Dispatcher
from stream_logit import BayesianLogisticRegression
from stream_logit.models.merge.evidence import follower
from stream_logit.service.group.ledger import Increment, Ledger, evidence_state
from stream_logit.service.warm_up import warm_up

def loaded():
    return {d.__name__ for d in gc.get_objects() if issubclass(type(d), Dispatcher) and d.overloads}

LABELS = [i % 7 in (2, 3, 4) for i in range(500)]
shared = BayesianLogisticRegression()
warm_up(shared, explains=True, merges=True)
before, own = loaded(), follower(shared)
own.score_and_learn([{"x": i % 7, "site": str(i % 3)} for i in range(500)], LABELS)
Ledger({}, shared).apply(Increment("a", 1, evidence=evidence_state(shared, own)))
assert before and shared.n_learned == 500 and shared.terms
assert loaded() == before, loaded() - before
"""


def test_a_groups_first_commit_needs_no_further_kernel():
    result = subprocess.run([sys.executable, "-c", GROUP_ROUND], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
