import json
import os

import pytest

from stream_logit import Schema
from stream_logit.errors import StateError
from tests.streams.messy import messy_table, save
from tests.streams.reading import drain, opened, read, saved

FIELDS = Schema(time="t", weight="w")
NAMES = ["a.csv", "a.csv.gz", "a.jsonl", "a.jsonl.gz", "a.parquet"]


@pytest.mark.parametrize("name", NAMES)
def test_resuming_from_any_state_gives_the_unbroken_run(tmp_path, small_batches, name):
    path = save(messy_table(1), tmp_path / name)
    whole = read(path, FIELDS)
    small_batches(53)
    in_pieces = read(path, FIELDS)
    assert len(whole.rows) + len(whole.rejects) == 1400
    assert (in_pieces.exactly, in_pieces.faults) == (whole.exactly, whole.faults)
    small_batches(301)
    with opened(path, FIELDS) as source:
        before_any_batch = (saved(source), 0, 0)
    for state, rows, rejects in [before_any_batch, *in_pieces.stops[-9:]]:
        rest = read(path, FIELDS, state)
        assert (rest.exactly, rest.offsets) == (whole.exactly[rows:], whole.offsets[rows:])
        assert rest.faults == whole.faults[rejects:]


@pytest.mark.parametrize("name", NAMES)
def test_a_finished_file_gives_nothing_and_a_replaced_one_is_noticed(tmp_path, name):
    path = save(messy_table(1, 50), tmp_path / name)
    state = read(path).state
    again = read(path, resume=state)
    assert (again.rows, again.rejects, again.state) == ([], [], state)
    for other in (messy_table(2, 80), messy_table(1, 20)):
        with pytest.raises(StateError, match=f"{name} is not the file.*--state"):
            read(save(other, path), resume=state)


@pytest.mark.parametrize("name", NAMES[:-1])
def test_a_grown_file_continues(tmp_path, name):
    table = messy_table(1, 80)
    first = read(save(table[:50], tmp_path / name))
    rest = read(save(table, tmp_path / name), resume=first.state)
    assert first.rows + rest.rows == read(tmp_path / name).rows


@pytest.mark.parametrize(
    ("before", "added", "values", "faults"),
    [
        ("a,b\n1,1\n2,2", "\r\n3,3\n", [(4, 3)], []),
        ("a,b\n1,1\n2", "5,2\n3,3\n", [(3, 25), (4, 3)], []),
        ("a,b\n1,1\n2,2", "5\n3,3\n", [(4, 3)], [(3, "malformed")]),
        ("a,", "b\n1,1\n", [(2, 1)], []),
        ('{"a": 1}\n{"a": 2', '5}\n{"a": 3}', [(2, 25), (3, 3)], []),
        ('{"a": 2', "5}\n", [(1, 25)], []),
    ],
    ids=["ended", "completed", "already used", "header", "JSON", "first line"],
)
def test_a_last_line_without_an_ending_may_grow(write, before, added, values, faults):
    state = read(write(before, "a.txt")).state
    state = read(write(before, "a.txt"), resume=state).state
    rest = read(write(before + added, "a.txt"), resume=state)
    assert [(row.offset, row.features["a"]) for row in rest.rows] == values
    assert rest.faults == faults


@pytest.fixture
def stdin(monkeypatch):
    """A function that puts a new pipe on standard input and returns its writing end."""
    files = []

    def pipe():
        reading, writing = os.pipe()
        files.extend([os.fdopen(reading), os.fdopen(writing, "wb", buffering=0)])
        monkeypatch.setattr("sys.stdin", files[-2])
        return files[-1]

    yield pipe
    for file in files:
        file.close()


@pytest.mark.parametrize("lines", [["a,label\n1,1\n", "2,", "0\n"], ['{"a":1}\n', '{"a":', "2}\n"]])
def test_a_slow_pipe_delivers_each_line_as_it_ends(stdin, lines):
    pipe = stdin()
    with opened("-") as source:
        assert source.poll() is None
        pipe.write(lines[0].encode())
        assert drain(source, until=lambda reading: reading.rows).column("a") == [1]
        pipe.write(lines[1].encode())
        assert source.poll() is None
        pipe.write(lines[2].encode())
        assert drain(source, until=lambda reading: reading.rows).column("a") == [2]
        assert (source.finished, source.fraction_done()) == (False, None)


def test_offsets_of_standard_input_keep_counting(stdin):
    state, offsets = None, []
    for _ in range(2):
        with stdin() as pipe:
            pipe.write(b"\n".join([json.dumps({"a": 1}).encode()] * 2))
        reading = read("-", resume=state)
        state, offsets = reading.state, offsets + reading.offsets
    assert offsets == [1, 2, 3, 4]


def test_a_state_from_another_kind_of_source_is_refused(write, stdin):
    stdin().close()
    with pytest.raises(StateError, match="has read a pipe"):
        read(write("a\n1\n"), resume=read("-").state)
