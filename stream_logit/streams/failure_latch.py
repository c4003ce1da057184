"""After one failure a sink fails for good, so that no commit passes a record that was lost."""

import contextlib
from collections.abc import Iterator

from stream_logit.errors import StreamLogitError


class FailureLatch:
    def __init__(self, outcome: str, *causes: type[Exception]) -> None:
        self._outcome, self._causes = outcome, causes
        self._failure: str | None = None

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        if self._failure is None:
            try:
                yield
                return
            except self._causes as error:
                self._failure = f"{self._outcome}: {getattr(error, 'strerror', None) or error}"
        raise StreamLogitError(self._failure)
