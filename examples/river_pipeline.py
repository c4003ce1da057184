"""A learner is a river classifier, so it fits river's pipelines and evaluation."""

from river import datasets, evaluate, feature_extraction, metrics

from stream_logit import BayesianLogisticRegression

for name, model in {
    "linear": BayesianLogisticRegression(),
    "cubic": feature_extraction.PolynomialExtender(degree=3) | BayesianLogisticRegression(),
}.items():
    print(name, evaluate.progressive_val_score(datasets.Bananas(), model, metrics.LogLoss()))
