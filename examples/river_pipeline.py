"""A learner is a river classifier, so it fits river's pipelines and evaluation."""

from river import datasets, evaluate, feature_extraction, metrics

from stream_logit import BayesianLogisticRegression

linear = BayesianLogisticRegression(max_terms=0)
for name, model in {
    "linear": linear,
    "cubic": feature_extraction.PolynomialExtender(degree=3) | linear.clone(),
    "its own terms": BayesianLogisticRegression(),
}.items():
    print(name, evaluate.progressive_val_score(datasets.Bananas(), model, metrics.LogLoss()))
