import pytest

from stream_logit.streams.files import parquet, text
from stream_logit.streams.options import LIBRARIES, ClientSettings


@pytest.fixture
def write(tmp_path):
    def write(content, name="events.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def small_batches(monkeypatch):
    """A function that makes files come in batches of so many rows."""

    def shrink(rows):
        for name in ("CSV_ROWS", "JSON_ROWS"):
            monkeypatch.setattr(text, name, rows)
        monkeypatch.setattr(parquet, "SLICE_CELLS", 10 * rows)

    return shrink


@pytest.fixture(params=LIBRARIES)
def client(request):
    return ClientSettings(library=request.param)
