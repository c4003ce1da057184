"""The learners: features to columns, compiled kernels, and saving."""
