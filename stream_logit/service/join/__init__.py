"""Joining events and their late labels."""
