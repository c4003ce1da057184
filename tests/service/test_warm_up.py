"""A kernel that is first called during a commit would stall the worker while it compiles."""

import subprocess
import sys

from stream_logit.service.precompile import STEPS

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


OTHER_OPTIONS = """
import gc, json, numpy as np, polars as pl
from numba.core.dispatcher import Dispatcher
import stream_logit as library
from stream_logit.cli.main import commands
from stream_logit.service import precompile

def kernels():
    found = [d for d in gc.get_objects() if issubclass(type(d), Dispatcher)]
    return {d: set(d.overloads) for d in found if hasattr(d._cache, "_file_name")}

for steps in precompile.STEPS.values():
    for _, step in steps:
        step()
before = kernels()
assert all(before.values()), [d for d in before if not before[d]]

rng = np.random.default_rng(0)
X = rng.normal(size=(2500, 3))
y = abs(X[:, 0]) + rng.logistic(size=len(X)) / 4 > 1
frame = pl.DataFrame(X).with_columns(site=pl.Series(rng.choice(["a b", "c"], len(X))))
for name in library.__all__:
    if name.endswith("Regression"):
        for schema in (None, library.Schema(text=["site"])):
            model = getattr(library, name)(schema=schema).fit(frame[:300], y[:300])
            library.DriftMonitor(model).learn_many(frame, y)
            x = frame.row(0, named=True)
            model.learn_one(x, True), model.predict_one(x), model.explain_one(x), model.weights
            model.predict_proba_many(frame.to_dicts())
            if name.startswith("Bayes"):
                library.merge([model, model.copy()])
                model.effect("column_0"), model.sample_proba_many(frame[:5])
        getattr(library, name)().learn_many(X.astype(np.float32), y)

frame = frame.with_row_index("id").with_columns(label=y, time=pl.col("id") + 1.7e9)
frame.write_csv("events.csv"), frame.write_ndjson("events.jsonl")
for source in ("events.csv", "events.jsonl"):
    for options in ("--model sgd-softmax --text site", "--label-wait 9s --time time --output -"):
        commands(["run", source, "--no-state", *options.split()], standalone_mode=False)
added = {d: types - before.get(d, set()) for d, types in kernels().items()}
assert not any(added.values()), {d: types for d, types in added.items() if types}
"""


def test_the_first_run_compiles_the_kernels_of_every_option():
    result = subprocess.run([sys.executable, "-c", OTHER_OPTIONS], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]


def test_the_steps_of_the_first_run_add_up():
    assert sum(percent for steps in STEPS.values() for percent, _ in steps) == 100


def test_a_groups_first_commit_needs_no_further_kernel():
    result = subprocess.run([sys.executable, "-c", GROUP_ROUND], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
