"""Saved state: the file format, its versions, and the state folder."""
