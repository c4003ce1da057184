"""The Bayesian learners."""

import math
import numbers
import os
import random
from typing import Any, Literal, Self

import numpy as np

from stream_logit.arrays import Floats
from stream_logit.features import frames
from stream_logit.features.batches import concatenate
from stream_logit.features.frames import Events
from stream_logit.features.names import Name
from stream_logit.features.rows import INTERCEPT
from stream_logit.features.schema import Schema
from stream_logit.features.values import Features
from stream_logit.models import draws, intervals, storage, weights
from stream_logit.models.base.core import exclusive
from stream_logit.models.effects import effects
from stream_logit.models.kernels.links import softmax_along
from stream_logit.models.kernels.state import LOGITS, UNLABELLED, Bayes
from stream_logit.models.learner import Learner
from stream_logit.models.options import check_choice, check_count, check_number
from stream_logit.models.posterior import Posterior
from stream_logit.models.terms import schedule
from stream_logit.models.terms.block import Block
from stream_logit.models.terms.search import search
from stream_logit.native import symmetric
from stream_logit.persistence.archive import State

MOST_TERMS = 256
_EARLIER_TERMS = 256

Forgetting = Literal["auto"] | float | None


class BayesianLearner(Learner[Bayes]):
    """A Gaussian belief over the weights of each logit."""

    _earlier_terms: tuple[tuple[int, list[list[Name]]], ...] = ()
    """For the latest changes of terms, the version and the `term_fields` until then."""

    def __init__(
        self,
        prior_variance: float | None = None,
        fit_intercept: bool = True,
        forgetting: Forgetting = "auto",
        seed: int | None = None,
        block_size: int = 128,
        schema: Schema | None = None,
        max_terms: int = 64,
    ) -> None:
        if prior_variance is not None:
            check_number("prior_variance", prior_variance, above=0)
        if isinstance(forgetting, str):
            check_choice("forgetting", forgetting, ["auto"])
        elif forgetting is not None:
            check_number("forgetting", forgetting, at_least=0, below=1)
        if not isinstance(seed, numbers.Integral | None):
            raise ValueError(f"seed must be an integer or None, not {seed!r}")
        check_count("block_size", block_size)
        check_count("max_terms", max_terms, least=0, most=MOST_TERMS)
        self.max_terms, self._max_terms = max_terms, max_terms if prior_variance is None else 0
        self.prior_variance = prior_variance
        self.forgetting = forgetting
        self.seed = seed
        self.block_size = block_size
        self._random = random.Random(seed if seed is None else int(seed))
        super().__init__(raw=prior_variance is not None, fit_intercept=fit_intercept, schema=schema)

        belief = self._state.belief
        belief["block_size"] = block_size + fit_intercept
        belief["adaptive"] = forgetting == "auto"
        belief["rate"] = 0.0 if isinstance(forgetting, str) else -math.log1p(-(forgetting or 0.0))
        if self._max_terms:
            schedule.start(self._state)
        if fit_intercept:
            belief["members"], self._state.core.columns["slot"][INTERCEPT] = 1, 0
            self._state.covariance[0, 0] = self._state.groups["prior"][INTERCEPT]

    def fit(self, X: Events, y: Any, w: Any = None) -> Self:
        """Start afresh from history, with a posterior that does not depend on the order of rows."""
        from stream_logit.models.fit.first_pass import first_pass
        from stream_logit.models.fit.history import fit_bayesian  # SciPy is slow to import.

        fitted, batch = self._blank_for(X, y, w)
        found = None if self._raw else first_pass(fitted, batch)
        if found and found.terms:
            capacity = fitted._capacity._replace(terms=len(found.terms))
            fitted._replace_arrays(storage.lasting_arrays(fitted._state), capacity)
        fit_bayesian(fitted._state, batch, fitted.vocabulary.names(), found)
        self.assign(fitted)
        return self

    def sample_proba_one(self, x: Features) -> dict[Any, float]:
        """The probabilities under one draw from the posterior, for Thompson sampling."""
        moments = self._score_one(x, LOGITS).tolist()
        pairs = zip(moments[::2], moments[1::2], strict=False)
        logits = np.array([[self._random.gauss(m, math.sqrt(c)) for m, c in pairs]])
        return dict(zip(self._labels, self._probabilities(logits)[0].tolist(), strict=False))

    @exclusive
    def sample_proba_many(self, X: Events) -> Any:
        """`predict_proba_many` under one draw of the weights for all rows, to rank candidates."""
        events, generator = self.prepare(X), np.random.default_rng(self._random.getrandbits(64))
        events = events._replace(events=frames.read_batch(events, self.vocabulary))
        rows = concatenate(self._encode_unlabelled(events).chunks)
        logits = draws.of_known_names(self._state, rows, generator)
        if rows.inputs.min(initial=0) < 0:
            logits += draws.of_new_names(
                self._state, self.vocabulary, events, len(logits), generator
            )
        return frames.probabilities_like(X, self._probabilities(logits), self.classes)

    def _probabilities(self, logits: Floats) -> Floats:
        return softmax_along(logits if self.multiclass else logits * [0, 1], 1)

    @property
    def weights_std(self) -> Any:
        """The posterior standard deviation of each of `weights`."""
        table = self.weight_table()
        assert table.std is not None
        return self.by_name(table.names[1:], table.std[1:])

    @property
    def forgetting_rate(self) -> float:
        """The share of the way back to the prior that variances now go with each event."""
        return -math.expm1(-self._state.belief["rate"][0])

    @property
    @exclusive
    def posteriors(self) -> list[Posterior]:
        """The belief for each output, in the user's units."""
        return weights.posteriors(self._state, self.vocabulary)

    def copy(self) -> Self:
        twin = super().copy()
        twin._random.setstate(self._random.getstate())
        return twin

    def _allocate(self, capacity: storage.Capacity) -> Bayes:
        return storage.new_bayes(
            capacity, self.block_size + self.fit_intercept, self.prior_variance, self._max_terms
        )

    def _search(self, *, in_place: bool = False) -> None:
        block, has_found = search(self._state, self.vocabulary)
        if block:
            ended = self.version, self._term_fields()
            self._earlier_terms = (*self._earlier_terms[1 - _EARLIER_TERMS :], ended)
        if block and in_place and len(block.terms) <= self._capacity.terms:
            block.store(self._state)
        elif block:
            self._store(block)
        schedule.advance(self._state, has_found)

    def _store(self, block: Block) -> None:
        """The new arrays are made aside, and then put in place in one step."""
        capacity = self._capacity._replace(terms=max(self._capacity.terms, len(block.terms)))
        resized = self._resized(capacity, storage.lasting_arrays(self._state), self._encoder)
        block.store(resized["_state"])
        vars(self).update(resized)

    @property
    @exclusive
    def terms(self) -> list[str]:
        """The names of the bends and products that are in use."""
        core = self._state.core
        return [*map(str, weights.names(core, self.vocabulary, weights.term_columns(core)))]

    @property
    @exclusive
    def term_fields(self) -> list[list[Name]]:
        """The fields that each of `terms` is made of."""
        return self._term_fields()

    @exclusive
    def term_fields_at(self, version: int) -> list[list[Name]]:
        """`term_fields` as it was at a version somewhere in the latest batch."""
        earlier = (fields for until, fields in self._earlier_terms if version < until)
        return next(earlier, self._term_fields())

    def _term_fields(self) -> list[list[Name]]:
        core = self._state.core
        return weights.fields(core, self.vocabulary, weights.term_columns(core))

    @property
    def terms_changed_at(self) -> int:
        """How many events had been learned when a term was last added or dropped."""
        return int(self._state.window.search["changed"][0])

    @exclusive
    def effect(self, feature: Name, values: Any = None, level: float = 0.95) -> Any:
        """The logit against a number's value or a field's category, with a credible band.

        It is an `Effect`, or one for each class. The default `values` are the usual ones.
        """
        return self._by_class(effects(self._state, self.vocabulary, feature, values, level))

    def save(self, path: str | os.PathLike[str], *, events: bool = True) -> None:
        """`events=False` leaves out the sample of recent events that terms are found in."""
        model = self if events else self.copy()
        if not events:
            model._state.window.search[["kept", "kept_before", "kept_before_drift"]] = 0
        super(BayesianLearner, model).save(path)

    def to_state(self) -> State:
        state, (version, words, gaussian) = super().to_state(), self._random.getstate()
        arrays = state["arrays"]
        arrays["covariance"] = symmetric.to_squares(arrays["covariance"], len(arrays["members"]))
        return state | {"random": [version, np.array(words, np.uint32), gaussian]}

    def _restore(self, state: State) -> None:
        tiles = symmetric.from_squares(state["arrays"]["covariance"])
        super()._restore(state | {"arrays": state["arrays"] | {"covariance": tiles}})
        version, words, gaussian = state["random"]
        self._random.setstate((version, tuple(words.tolist()), gaussian))


class BayesianLogisticRegression(BayesianLearner):
    """Logistic regression with a Gaussian posterior, updated by one Sherman–Morrison step an event.

    An event costs time in proportion to the square of the block's size, plus its own features.

    Parameters
    ----------
    prior_variance
        None suits values in any unit. A number is that isotropic prior on the raw values.
    fit_intercept
        Whether the logit has a constant term.
    forgetting
        "auto" forgets only while the weights keep moving. A number is the share of the way back
        to the prior that variances go with each event. None never forgets.
    update
        "rvga" (Lambert, Bonnabel and Bach, 2022), or the "jaakkola" bound, which grows certain
        too early when positives are rare or the signal is strong.
    seed
        For `sample_proba_one` and `sample_proba_many`.
    block_size
        How many features have a full covariance. The rest have a variance each.
    negative_rate
        The share of negatives that was kept. Probabilities are those of the whole stream.
    schema
        How to read raw events, as the service does. None takes each value by its own type.
    max_terms
        The most bends and products that it may add. 0 keeps it linear, as does a numeric
        `prior_variance`.

    Examples
    --------
    >>> model = BayesianLogisticRegression()
    >>> for _ in range(50):
    ...     model.learn_one({"amount": 950.0, "country": "NO"}, True)
    ...     model.learn_one({"amount": 12.5, "country": "NO"}, False)
    >>> model.predict_one({"amount": 800.0, "country": "SE"})
    True
    >>> sorted(model.weights)
    ['amount', 'country=NO']
    """

    name = "bayes"

    def __init__(
        self,
        prior_variance: float | None = None,
        fit_intercept: bool = True,
        forgetting: Forgetting = "auto",
        update: Literal["rvga", "jaakkola"] = "rvga",
        seed: int | None = None,
        block_size: int = 128,
        negative_rate: float = 1.0,
        schema: Schema | None = None,
        max_terms: int = 64,
    ) -> None:
        check_choice("update", update, ["rvga", "jaakkola"])
        self.update = update
        self.negative_rate = negative_rate
        super().__init__(
            prior_variance, fit_intercept, forgetting, seed, block_size, schema, max_terms
        )
        self._state.belief["jaakkola"] = update == "jaakkola"

    @property
    def posterior(self) -> Posterior:
        return self.posteriors[0]

    def predict_interval_one(self, x: Features, level: float = 0.95) -> tuple[float, float]:
        """A credible interval on the probability of the positive class. It holds the score."""
        p, mean, variance = self._score_one(x, UNLABELLED).tolist()
        low, high = intervals.probability_interval(p, mean, math.sqrt(variance), level)
        return float(low), float(high)


class BayesianSoftmaxRegression(BayesianLearner):
    """Multinomial regression with a Gaussian posterior for each class, updated by moment matching.

    Classes are strings or integers, and join as they appear. The parameters, and the cost for each
    class, are those of `BayesianLogisticRegression`, without `update` and `negative_rate`.

    Examples
    --------
    >>> model = BayesianSoftmaxRegression()
    >>> for _ in range(50):
    ...     for celsius, weather in [(-5, "snow"), (9, "rain"), (24, "sun")]:
    ...         model.learn_one({"celsius": celsius}, weather)
    >>> model.predict_one({"celsius": 27})
    'sun'
    """

    name = "bayes-softmax"
    multiclass = True
