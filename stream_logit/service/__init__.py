"""The loop, and what surrounds it: label join, checkpoints, HTTP."""
