"""The learners that keep a point estimate, by stochastic gradient descent."""

import math
from typing import Any, Literal, Self

from stream_logit.features.frames import Events
from stream_logit.features.rows import INTERCEPT
from stream_logit.features.schema import Schema
from stream_logit.models import storage
from stream_logit.models.kernels.state import ADAGRAD, CONSTANT, INVERSE_SQRT, Sgd
from stream_logit.models.learner import Learner
from stream_logit.models.options import check_choice, check_count, check_number

Schedule = Literal["adagrad", "constant", "inverse_sqrt"]

# Each schedule's code, and its learning rate unless one is given.
_SCHEDULES = {
    "adagrad": (ADAGRAD, 0.2),
    "constant": (CONSTANT, 0.01),
    "inverse_sqrt": (INVERSE_SQRT, 0.5),
}


class SGDLearner(Learner[Sgd]):
    """Descends the mean negative log-likelihood plus l2/2 times the squared weights, from zero."""

    def __init__(
        self,
        learning_rate: float | None = None,
        schedule: Schedule = "adagrad",
        l2: float = 0.0,
        batch_size: int = 1,
        standardize: bool = True,
        fit_intercept: bool = True,
        schema: Schema | None = None,
    ) -> None:
        check_choice("schedule", schedule, list(_SCHEDULES))
        code, usual_rate = _SCHEDULES[schedule]
        rate = usual_rate if learning_rate is None else learning_rate
        check_number("learning_rate", rate, above=0)
        check_number("l2", l2, at_least=0)
        check_count("batch_size", batch_size)
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.l2 = l2
        self.batch_size = batch_size
        self.standardize = standardize
        super().__init__(raw=not standardize, fit_intercept=fit_intercept, schema=schema)
        settings = ["schedule", "learning_rate", "l2", "batch_size"]
        self._state.descent[settings] = code, rate, l2, batch_size
        self._state.descent["slows_when_wide"] = learning_rate is None and standardize

    def fit(
        self, X: Events, y: Any, w: Any = None, solver: Literal["newton", "gd", "sgd"] = "newton"
    ) -> Self:
        """Start afresh from the optimum of the history. Every solver aims at the same one."""
        from stream_logit.models.fit.history import fit_sgd  # SciPy is slow to import.

        check_choice("solver", solver, ["newton", "gd", "sgd"])
        fitted, batch = self._blank_for(X, y, w)
        fit_sgd(fitted._state, batch, solver)
        self.assign(fitted)
        return self

    def _allocate(self, capacity: storage.Capacity) -> Sgd:
        return storage.new_sgd(capacity, self._raw)


class SGDLogisticRegression(SGDLearner):
    """Logistic regression by stochastic gradient descent: θ ← θ + η(y − σ(θ·x))x.

    An event costs time in proportion to its own features.

    Parameters
    ----------
    learning_rate
        η. None takes one that suits the schedule, and the width of each event.
    schedule
        "constant" keeps η, "inverse_sqrt" divides it by the root of the step's number, and
        "adagrad" by the root of each weight's own sum of squared gradients.
    l2
        Each step first multiplies the weights, but not the intercept, by 1 − η·l2.
    batch_size
        How many events make one step, along the mean of their gradients.
    standardize
        Whether to find each number's origin and unit, or take raw values.
    fit_intercept
        Whether the logit has a constant term.
    negative_rate
        The share of negatives that was kept. Probabilities are those of the whole stream.
    schema
        How to read raw events, as the service does. None takes each value by its own type.

    Examples
    --------
    >>> model = SGDLogisticRegression(0.1, schedule="constant", standardize=False)
    >>> model.learn_one({"a": 2.0}, True)
    >>> model.weights, model.intercept
    ({'a': 0.1}, 0.05)
    """

    name = "sgd"

    def __init__(
        self,
        learning_rate: float | None = None,
        schedule: Schedule = "adagrad",
        l2: float = 0.0,
        batch_size: int = 1,
        standardize: bool = True,
        fit_intercept: bool = True,
        negative_rate: float = 1.0,
        schema: Schema | None = None,
    ) -> None:
        self.negative_rate = negative_rate
        super().__init__(
            learning_rate, schedule, l2, batch_size, standardize, fit_intercept, schema
        )
        self._state.core.mean[0, INTERCEPT] = math.log(negative_rate) if fit_intercept else 0.0


class SGDSoftmaxRegression(SGDLearner):
    """Multinomial regression by stochastic gradient descent: θₖ ← θₖ + η(1[y = k] − pₖ)x.

    Classes are strings or integers, and join as they appear. The parameters, and the cost for each
    class, are those of `SGDLogisticRegression`, without `negative_rate`.

    Examples
    --------
    >>> model = SGDSoftmaxRegression()
    >>> for _ in range(20):
    ...     model.learn_one({"words": ["hei", "takk"]}, "no")
    ...     model.learn_one({"words": ["hello", "thanks"]}, "en")
    >>> model.predict_one({"words": ["takk"]})
    'no'
    """

    name = "sgd-softmax"
    multiclass = True
