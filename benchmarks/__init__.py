"""Measurements of stream_logit beside its peers. `python -m benchmarks` runs them."""
