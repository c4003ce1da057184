"""A state folder: one process at a time, and never an older or blank model by surprise."""

import contextlib
import fcntl
import os
from pathlib import Path

from stream_logit.errors import StateError
from stream_logit.persistence import archive
from stream_logit.persistence.checkpoints import read_checkpoint, write_checkpoint


class FolderInUseError(StateError):
    pass


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._created = [folder for folder in (path, *path.parents) if not folder.exists()]
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock = (path / "lock").open("a")
        except OSError as error:
            raise StateError(f"cannot use {path} for state: {error.strerror}") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise FolderInUseError(
                f"another process is using the state in {path}; give each its own --state"
            ) from None
        for partial in path.glob(".*.partial"):
            partial.unlink()
        self._has_fallback = False

    def read(self) -> archive.State | None:
        return read_checkpoint(self.path)

    def write(self, state: archive.State, *, is_blank: bool = False) -> None:
        # What is there before this run's first checkpoint may be blank or damaged, and is no
        # fallback. Writing twice puts a sound one in its place.
        write_checkpoint(self.path, state, 1 if self._has_fallback or is_blank else 2)
        self._has_fallback = not is_blank

    def double_next(self) -> None:
        """Make the next checkpoint its own fallback, as no later one will come."""
        self._has_fallback = False

    def close(self) -> None:
        """A run that could not start leaves no folder behind."""
        with contextlib.suppress(OSError):
            if self._created and os.listdir(self.path) == ["lock"]:
                (self.path / "lock").unlink()
                for folder in self._created:
                    folder.rmdir()
        self._lock.close()
