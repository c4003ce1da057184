"""Crosses beside Vowpal Wabbit's `-q`: `python -m benchmarks.crosses FILE`.

The file is a CSV of categories, with a binary `label`.
"""

import argparse
import string
from itertools import combinations

import polars as pl
from sklearn.metrics import log_loss

from benchmarks.peers import VowpalWabbit
from benchmarks.timing import print_header, print_row
from stream_logit import BayesianLogisticRegression, Schema


def our_loss(events, labels, pairs):
    model = BayesianLogisticRegression(schema=Schema(cross=pairs))
    return log_loss(labels, model.score_and_learn(events, labels).probabilities)


def their_loss(events, labels, pairs):
    """Each field has a namespace of its own."""
    spaces = dict(zip(events.columns, string.ascii_letters, strict=False))
    model, scores = VowpalWabbit(" ".join(f"-q {spaces[a]}{spaces[b]}" for a, b in pairs)), []
    for event, label in zip(events.iter_rows(named=True), labels, strict=True):
        line = " ".join(f"|{spaces[name]} {value}" for name, value in event.items())
        scores.append(model.predict_proba_one(line)[True])
        model.learn_one(line, label)
    return log_loss(labels, scores)


def main(path):
    table = pl.read_csv(path)
    events, labels = table.drop("label"), table["label"].to_list()
    pairs = list(combinations(events.columns, 2))
    print_header("Crosses", "Bayesian", "VW")

    def losses(chosen):
        return our_loss(events, labels, chosen), their_loss(events, labels, chosen)

    single = [losses([pair]) for pair in pairs]
    rows = {
        "None": losses([]),
        "The best pair for each": tuple(map(min, zip(*single, strict=True))),
        f"All {len(pairs)} pairs": losses(pairs),
    }
    for name, row in rows.items():
        print_row(name, *(f"{loss:.4f}" for loss in row))
    print(f"\nOurs is lower for {sum(a < b for a, b in single)} of the {len(pairs)} single pairs.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    main(parser.parse_args().file)
