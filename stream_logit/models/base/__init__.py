"""The parts of `Learner` that take no labelled events."""
