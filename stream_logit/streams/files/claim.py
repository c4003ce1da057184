"""Which state may have uncommitted rows at the end of an output file."""

import contextlib
import os
import uuid
from pathlib import Path

from stream_logit.persistence.archive import sync_folder


class Claim:
    """A hidden file beside the output, with a token that its writer's checkpoints hold too.

    A run takes the claim before it writes, and gives it up after its last checkpoint. So rows past
    a checkpoint are that state's own only while the claim has its token.
    """

    def __init__(self, output: Path, saved_token: str | None) -> None:
        self._path = output.with_name(f".{output.name[-200:]}.writer")
        try:
            self.holder: str | None = self._path.read_text("latin-1")
        except FileNotFoundError:
            self.holder = None
        self.is_ours = self.holder is not None and self.holder == saved_token
        self.token = saved_token if self.is_ours else None

    def take(self) -> None:
        """The token stays None in a folder where no file can be made."""
        if self.is_ours:
            return
        try:
            file = self._path.open("w")
        except OSError:
            return
        with file:
            token = uuid.uuid4().hex
            file.write(token)
            file.flush()
            os.fsync(file.fileno())
        sync_folder(self._path.parent)
        self.token = token

    def release(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()
