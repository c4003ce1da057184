"""The compiled mathematics."""
