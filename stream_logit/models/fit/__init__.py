"""Fitting to a whole batch."""
