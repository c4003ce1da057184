import base64
import csv
import gzip
import json
import resource
from contextlib import closing

import polars as pl
import pytest

from stream_logit.errors import StateError, StreamLogitError
from stream_logit.streams.contract import Reject
from stream_logit.streams.dead_letters import dead_letters
from stream_logit.streams.opening import open_sink

NAMES = ["out.csv", "out.CSV.gz", "out.jsonl", "out.jsonl.gz"]


def rows(*offsets):
    return pl.DataFrame({"offset": offsets, "p": [0.5] * len(offsets)})


def run(path, *frames, resume=None, uncommitted=None):
    with closing(open_sink(str(path), resume=resume)) as sink:
        sink.commit()
        for frame in frames:
            sink.write(frame)
        state = sink.commit()
        if uncommitted is not None:
            sink.write(uncommitted)
        return state


def written(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
        return list(csv.DictReader(file) if "csv" in path.name.lower() else map(json.loads, file))


def offsets(path):
    return [int(row["offset"]) for row in written(path)]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("committed", [[], [1, 2]])
@pytest.mark.parametrize("torn_at", [1, 5, 1000])
def test_a_resumed_sink_writes_each_row_once(tmp_path, name, committed, torn_at):
    path = tmp_path / name
    state = run(path, rows(*committed), uncommitted=rows(3, 4))
    path.write_bytes(path.read_bytes()[: state["length"] + torn_at])
    run(path, rows(3), rows(4), resume=state)
    assert offsets(path) == [*committed, 3, 4]


@pytest.mark.parametrize("name", NAMES)
def test_a_new_state_appends(tmp_path, name):
    run(tmp_path / name, rows(1))
    state = run(tmp_path / name, uncommitted=rows(2))
    run(tmp_path / name, rows(2), resume=state)
    assert offsets(tmp_path / name) == [1, 2]


def test_appending_ends_the_last_line_first(write):
    path = write("offset,p\n1,0.5")
    run(path, rows(2))
    assert offsets(path) == [1, 2]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("earlier", [None, [], [1]], ids=["new", "empty", "written"])
def test_someone_elses_file_is_never_changed(tmp_path, name, earlier):
    path = tmp_path / name
    state = None if earlier is None else run(path, rows(*earlier))
    precious = b"year,sales\n" + b"2024,1\n" * 20
    path.write_bytes(precious := gzip.compress(precious) if path.suffix == ".gz" else precious)
    with pytest.raises(StateError if earlier else StreamLogitError, match="another file"):
        run(path, rows(2), resume=state)
    assert path.read_bytes() == precious


def test_a_rotated_file_is_started_anew(tmp_path):
    state = run(tmp_path / "out.csv", rows(1))
    (tmp_path / "out.csv").rename(tmp_path / "old.csv")
    run(tmp_path / "out.csv", rows(2), resume=state)
    assert (offsets(tmp_path / "old.csv"), offsets(tmp_path / "out.csv")) == ([1], [2])


def test_two_sinks_cannot_share_a_file(tmp_path):
    path = str(tmp_path / "out.csv")
    with closing(open_sink(path)), pytest.raises(StreamLogitError, match="already being written"):
        open_sink(path)


def test_no_commit_passes_a_failed_write(tmp_path):
    path, limits = tmp_path / "out.csv", resource.getrlimit(resource.RLIMIT_FSIZE)
    state = run(path, rows(1))
    with closing(open_sink(str(path), resume=state)) as sink:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))  # As on a full disk.
        try:
            with pytest.raises(StreamLogitError, match=r"cannot write .*out\.csv"):
                sink.write(rows(*range(1000)))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        with pytest.raises(StreamLogitError, match="cannot write"):
            sink.commit()
    run(path, rows(2), resume=state)
    assert offsets(path) == [1, 2]


def test_probabilities_may_gain_classes(tmp_path):
    probabilities = [{"a": 1.0}, {"a": 0.25, "=b": 0.75}]
    frames = [pl.DataFrame({"probabilities": [entry]}) for entry in probabilities]
    run(tmp_path / "out.csv", *frames)
    run(tmp_path / "out.jsonl", *frames)
    cells = [row["probabilities"] for row in written(tmp_path / "out.csv")]
    assert list(map(json.loads, cells)) == probabilities
    assert [row["probabilities"] for row in written(tmp_path / "out.jsonl")] == probabilities


def test_no_cell_runs_as_a_formula(tmp_path):
    formulas, harmless = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"], ["-5", "-1e-3", "a=b"]
    run(tmp_path / "out.csv", pl.DataFrame({"id": [*formulas, *harmless, None], "x": -1.5}))
    cells = written(tmp_path / "out.csv")
    assert [row["id"] for row in cells] == [*(f"'{cell}" for cell in formulas), *harmless, ""]
    assert {row["x"] for row in cells} == {"-1.5"}


def test_standard_output_gets_json_lines(capfd):
    run("-", rows(1))
    assert json.loads(capfd.readouterr().out) == {"offset": 1, "p": 0.5}


def test_dead_letters_keep_their_bytes():
    records = [b'{"a": "\xc3\xa9"', b"\xff\\x00", "€".encode() * 100_000]
    text, binary, large = dead_letters(Reject("t/0", 7, "r", "d", r) for r in records).to_dicts()
    assert (text["record"], text["encoding"], text["trimmed"]) == ('{"a": "é"', "utf-8", False)
    assert (base64.b64decode(binary["record"]), binary["encoding"]) == (records[1], "base64")
    assert (large["record"], large["trimmed"]) == ("€" * (65536 // 3), True)
    assert dead_letters([]).columns[:5] == ["partition", "offset", "reason", "detail", "record"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("committed", [[], [1]])
def test_a_crashed_state_does_not_cut_what_another_has_added(tmp_path, name, committed):
    path = tmp_path / name
    state = run(path, rows(*committed), uncommitted=rows(2))
    run(path, rows(7))
    run(path, rows(3), resume=state)
    assert offsets(path) == [*committed, 2, 7, 3]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("committed", [[], [1]])
@pytest.mark.parametrize(("writer", "kept"), [("a.csv", []), ("data.csv", [2])])
def test_a_state_without_a_claim_cuts_only_rows_of_its_source(
    tmp_path, name, committed, writer, kept
):
    def of(partition, *offsets):
        return rows(*offsets).select(pl.lit(partition).alias("partition"), pl.all())

    path = tmp_path / name
    state = run(path, of("a.csv", *committed).head(len(committed)), uncommitted=of(writer, 2))
    (tmp_path / f".{name}.writer").unlink()
    with closing(
        open_sink(str(path), resume=state | {"claim": None}, source_partitions=["a.csv"])
    ) as sink:
        sink.write(of("a.csv", 3))
    assert offsets(path) == [*committed, *kept, 3]
