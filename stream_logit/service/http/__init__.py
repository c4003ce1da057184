"""Metrics, predictions, probes and the dashboard."""
