"""A learner under other options, with all the evidence that still holds."""
