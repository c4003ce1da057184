"""river and Vowpal Wabbit, set up for raw events as their users would."""

import math

import vowpalwabbit
from river import linear_model, preprocessing


def on_off(event):
    """Strings and lists of them as features that are 1, apart from the numbers."""
    numbers, flags = {}, {}
    for name, value in event.items():
        if isinstance(value, str):
            flags[f"{name}={value}"] = 1.0
        elif isinstance(value, list):
            flags.update((f"{name}={item}", 1.0) for item in value)
        elif value is not None:
            numbers[name] = value
    return numbers, flags


class River:
    """A river model behind one-hot categories and a `StandardScaler` on the numbers."""

    def __init__(self, multiclass, **options):
        kind = linear_model.SoftmaxRegression if multiclass else linear_model.LogisticRegression
        self.scaler, self.model = preprocessing.StandardScaler(), kind(**options)

    def predict_proba_one(self, event):
        numbers, flags = on_off(event)
        return self.model.predict_proba_one(self.scaler.transform_one(numbers) | flags)

    def learn_one(self, event, label):
        numbers, flags = on_off(event)
        self.scaler.learn_one(numbers)
        self.model.learn_one(self.scaler.transform_one(numbers) | flags, label)


def vw_line(event):
    numbers, flags = on_off(event)
    tokens = [f"{name}:{value}" for name, value in numbers.items()]
    tokens += [name.replace(" ", "_").replace(":", "_").replace("|", "_") for name in flags]
    return "| " + " ".join(tokens)


class VowpalWabbit:
    """Logistic loss and 22 bits. It takes a dict, or a line that is already in its text format."""

    def __init__(self, options="", classes=None):
        self.classes = classes
        head = f"--oaa {len(classes)} --probabilities" if classes else ""
        self.vw = vowpalwabbit.Workspace(f"--quiet --loss_function logistic -b 22 {head} {options}")

    def predict_proba_one(self, event):
        score = self.vw.predict(event if isinstance(event, str) else vw_line(event))
        if self.classes:
            return dict(zip(self.classes, score, strict=True))
        p = 1 / (1 + math.exp(-score))
        return {False: 1 - p, True: p}

    def learn_one(self, event, label):
        code = self.classes.index(label) + 1 if self.classes else 1 if label else -1
        self.vw.learn(f"{code} {event if isinstance(event, str) else vw_line(event)}")
