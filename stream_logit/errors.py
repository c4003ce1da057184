"""Failures that a user can fix, which the command line reports in one line."""


class StreamLogitError(Exception):
    """The message names the cause and, where there is one, the fix."""


class StateError(StreamLogitError, ValueError):
    """Saved state is missing, damaged, or belongs to something else."""


class NewerFormatError(StateError):
    """Saved state was written by a later release."""
