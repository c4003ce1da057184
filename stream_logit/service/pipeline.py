"""Score, then learn: from steps to everything that comes of them."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_logit.arrays import Floats
from stream_logit.features.frames import Prepared
from stream_logit.models.frozen import score_with_labels
from stream_logit.models.learner import Learner
from stream_logit.models.scores import Scores
from stream_logit.monitoring.names import printable
from stream_logit.service.counts import Counts
from stream_logit.service.intake import Steps
from stream_logit.service.score_table import score_series
from stream_logit.streams.contract import DELETE, EventBatch, Reason, Reject


@dataclass(frozen=True)
class Result:
    scores: Scores
    arrived: NDArray[np.bool_] | None
    served: Floats | None
    """With late labels: the probabilities that each event was given when it arrived."""
    batch: EventBatch
    rejects: list[Reject]
    counts: Counts
    baselines: Floats | None = None
    """For each step, the probability that another model gave its event; NaN for none."""
    started_at: float = 0.0
    """By `time.perf_counter`."""

    def add_rejects(self, rejects: list[Reject]) -> None:
        self.rejects.extend(rejects)
        self.counts.count_rejects(rejects)

    def table(self) -> pl.DataFrame:
        """A row for each event that was scored on arrival."""
        steps = np.arange(len(self.scores.targets))
        steps = steps if self.arrived is None else steps[self.arrived]
        is_scored = ~np.isin(steps, list(self.scores.rejected))
        batch, size = self.batch, len(steps)
        partitions = pl.Series(
            [batch.partition] if isinstance(batch.partition, str) else batch.partition
        )
        ids = pl.Series(dtype=pl.String).clear(size) if batch.ids is None else batch.ids
        if len(partitions) != size:
            partitions = partitions.new_from_index(0, size)
        positions = {"id": ids, "partition": partitions, "offset": batch.offsets}
        table = pl.DataFrame(positions | score_series(self.scores, steps))
        if batch.kept is not None:
            table = table.hstack(batch.kept.rename(lambda n: f"event.{n}" if n in table else n))
        return table if is_scored.all() else table.filter(is_scored)


def process(model: Learner[Any], steps: Steps, *, learn: bool) -> Result:
    start, events = time.perf_counter(), steps.events
    if isinstance(events, pl.DataFrame) and not events.width:
        events = [{}] * len(steps.labels)
    batch = Prepared(events), steps.labels, steps.weights
    scores = (
        model.score_and_learn(*batch, in_place=True) if learn else score_with_labels(model, *batch)
    )
    served = steps.keep_scores(scores)
    rejects = [reject for reject in steps.batch.rejects if reject.reason != DELETE]
    deletes = len(steps.batch.rejects) - len(rejects)
    rejects += _refusals(steps, scores)
    refused = sum(steps.arrives is None or steps.arrives[i] for i in scores.rejected)
    counts = Counts(
        events=len(steps.batch.offsets) - int(refused),
        learned=int(np.count_nonzero(scores.targets >= 0)) * learn,
        label_outcomes=steps.outcomes,
        deletes=deletes,
    )
    counts.count_rejects(rejects)
    for odd in steps.batch.odd_values:
        counts.count_odd(printable(odd.field), 1, odd.detail)
    return Result(
        scores, steps.arrives, served, steps.batch, rejects, counts, steps.baselines, start
    )


def _refusals(steps: Steps, scores: Scores) -> list[Reject]:
    """Events that the model would not take, each reported once."""
    rejects = {}
    for step, error in sorted(scores.rejected.items()):
        partition, offset, record = steps.describe(step)
        rejects[partition, offset] = Reject(partition, offset, Reason.BAD_VALUE, str(error), record)
    return list(rejects.values())
