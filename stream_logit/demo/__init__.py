"""A simulated stream with drift, for `stream-logit demo`."""
