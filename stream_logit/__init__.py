"""Logistic regression on event streams."""
