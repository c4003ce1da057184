"""Seven classes of image region, from raw measurements. Classes join as they appear."""

from river import datasets, evaluate, metrics

from stream_logit import BayesianSoftmaxRegression

model = BayesianSoftmaxRegression()
print(evaluate.progressive_val_score(datasets.ImageSegments(), model, metrics.Accuracy()))

x, _ = next(iter(datasets.ImageSegments()))
label = model.predict_one(x)
shares = model.explain_one(x)[label]
print(f"{label}, mostly because of {max(shares, key=shares.get)}")
