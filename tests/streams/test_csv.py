import csv
import gzip
import io
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stream_logit import Schema
from stream_logit.errors import StreamLogitError
from stream_logit.streams.contract import MAX_RECORD_BYTES
from stream_logit.streams.files import text
from stream_logit.streams.files.csv_numbers import take_numbers
from tests.streams.reading import read

CLEAN = "amount,city,label\n1.5,Oslo,1\n,NA,0\n-1200.25,Bergen,0\n"
FEATURES = [
    {"amount": 1.5, "city": "Oslo"},
    {"amount": None, "city": "NA"},
    {"amount": -1200.25, "city": "Bergen"},
]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SPELLINGS = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "thousands": EUROPEAN.replace("1200", "1.200"),
    "currency": CLEAN.replace("1.5", "$1.50").replace("-1200.25", '"($1,200.25)"'),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank lines and empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n \n"),
    "CR alone": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "title": "Sales, by city\nExported today\n\n" + CLEAN,
    "padded title": "Sales;;\n;;\n" + EUROPEAN,
    "separator hint": "sep=;\n" + EUROPEAN,
    "NA": CLEAN.replace("\n,", "\nN/A,"),
    "capital label": CLEAN.replace("label", " Label "),
    "spaces": CLEAN.replace(",", " , ").replace("Oslo", '"Oslo"'),
    "all quoted": '"' + CLEAN.rstrip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "index": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "trailing separator": CLEAN.replace("\n", ",\n"),
}
property_test = settings(
    derandomize=True,
    deadline=None,
    max_examples=80,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_files_as_people_save_them(write, spelling):
    reading = read(write(SPELLINGS[spelling]))
    assert (reading.features, reading.labels, reading.rejects) == (FEATURES, [1, 0, 0], [])


@pytest.mark.parametrize("name", ["a.CSV", "a.tsv", "a.txt", "a.csv.gz", "a.Csv.GZ", "a"])
def test_file_names(write, name):
    content = gzip.compress(CLEAN.encode()) if name.lower().endswith("gz") else CLEAN
    assert read(write(content, name)).features == FEATURES


@pytest.mark.parametrize("name", ["a.jsonl", "a.NDJSON", "a.json", "a.txt"])
def test_json_lines(write, name):
    reading = read(write('\ufeff{"a": 1}\r\n\n{"a": \n{"a": 3}', name))
    assert (reading.offsets, reading.column("a")) == ([1, 4], [1, 3])
    assert [(r.partition, r.offset, r.record) for r in reading.rejects] == [(name, 3, b'{"a": ')]


@pytest.mark.parametrize("rows_before", [1, 1200])
@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (b"1,x", "malformed"),
        (b"1,x,1,1", "malformed"),
        (b'1,"x,1', "malformed"),
        (b"1,x,maybe", "bad_label"),
        pytest.param(b"1," + b"x" * MAX_RECORD_BYTES + b",1", "too_large", id="large"),
    ],
)
def test_a_bad_row_spares_its_neighbours(write, rows_before, row, reason):
    before = b"a,b,label\n" + b"1,x,1\n" * rows_before
    reading = read(write(before + row + b'\n2,y,0\n3,"z",0\n'))
    assert reading.column("a") == [1] * rows_before + [2, 3]
    assert reading.faults == [(rows_before + 2, reason)]
    assert reading.rejects[0].record == row[: MAX_RECORD_BYTES + 1]


@pytest.mark.parametrize("rows_before", [30, 1200, 60_000])
@pytest.mark.parametrize("cell", ["1e999", "-inf", "oops"])
def test_an_odd_cell_costs_only_itself(write, rows_before, cell):
    reading = read(write("a,b,label\n" + "1,x,1\n" * rows_before + f"{cell},y,0\nNaN,x,0\n2,x,0\n"))
    assert reading.column("a")[-4:] == [1, None, None, 2]
    assert (reading.odd, reading.rejects) == ([(rows_before + 2, "a")], [])


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_stops_a_file_until_it_is_named(write, small_batches, name, encoding):
    small_batches(100)
    line = "{}5 offer,1\n" if name == "a.csv" else '{{"price": "{}5 offer"}}\n'
    text = "price,label\n" * (name == "a.csv") + line.format("x") * 1200 + line.format("£") * 300
    path = write(text.encode(encoding), name)
    with pytest.raises(StreamLogitError, match="--encoding"):
        read(path)
    whole = read(path, encoding=encoding)
    assert whole.column("price") == ["x5 offer"] * 1200 + ["£5 offer"] * 300
    state, rows, _ = whole.stops[-2]
    assert read(path, resume=state, encoding=encoding).rows == whole.rows[rows:]
    with pytest.raises(StreamLogitError, match="does not fit its --encoding"):
        read(path, encoding="ascii")


def test_a_file_with_cr_endings_resumes(write):
    state = read(write("a,label\r1,1\r")).state
    assert read(write("a,label\r1,1\r2,0\r"), resume=state).rows == [
        (3, {"a": 2}, 0, None, None, None)
    ]


@pytest.mark.parametrize("separator", ",;\t")
def test_columns_name_a_table_without_a_header(write, separator):
    path = write("39,clerk,0\n50,cook,1\n".replace(",", separator))
    reading = read(path, columns=("age", "job", "label"))
    assert reading.features == [{"age": 39, "job": "clerk"}, {"age": 50, "job": "cook"}]
    assert (reading.labels, reading.offsets) == ([0, 1], [1, 2])
    with pytest.raises(StreamLogitError, match=r"--columns has 2 names, and events\.csv 3 columns"):
        read(path, columns=("age", "label"))


def test_an_endless_line_is_not_held_in_memory(write, monkeypatch):
    monkeypatch.setattr(text, "CSV_BYTES", 1 << 16)
    reading = read(write(b"a,label\n1,1\n" + b"9" * 5 * MAX_RECORD_BYTES + b",1\n2,0\n"))
    assert (reading.offsets, reading.faults) == ([2, 4], [(3, "too_large")])
    assert len(reading.rejects[0].record) == MAX_RECORD_BYTES + 1


def test_offsets_are_line_numbers_also_past_quoted_line_breaks(write):
    reading = read(write('Title\nb,label\n"x\ny",1\n\n5" disk,0\n'))
    assert (reading.offsets, reading.column("b")) == ([3, 6], ["x\ny", '5" disk'])


def test_a_row_that_looks_like_compressed_data_is_kept(write, small_batches):
    small_batches(1)
    assert len(read(write("b,label\n" + "x^2,1\n" * 1003)).rows) == 1003


def test_types_come_from_a_look_ahead(write):
    rows = ["oops,12,90210,True,1/2/2024"] + ["1,A1,01234,false,1/13/2024"] * 30
    reading = read(write("\n".join(["a,b,zip,flag,day", rows[1].replace("1,A1", "NA,12"), *rows])))
    day = 1705104000.0
    assert reading.features[0] == {
        "a": None,
        "b": "12",
        "zip": "01234",
        "flag": 0.0,
        "day": day,
    } | {"day.hour": "0", "day.weekday": "Sat"}
    assert reading.odd == [(3, "a")]


def test_numbers_read_as_categories_are_called_out(write, caplog):
    assert read(write("a\n1\n2\n3\nx\ny\n")).column("a") == ["1", "2", "3", "x", "y"]
    assert "'a' is read as categories" in caplog.text


def test_roles(write):
    path = write(
        "ID,w,t,n,skip,label\n"
        "12345678901234567890123,2,2024-01-01,3.0,x,a\n"
        "007,,1704067200000,3,x,3.0\n"
        "7.0,1,,,,\n"
        "8,-1,,,,\n"
    )
    fields = Schema(weight="w", time="t", categorical=("n",), ignore=("skip", "t"))
    reading = read(path, fields, multiclass=True)
    assert reading.rows == [
        (2, {"n": "3"}, "a", "12345678901234567890123", 2, 1704067200),
        (3, {"n": "3"}, "3", "007", 1, 1704067200),
        (4, {"n": None}, None, "7", 1, None),
    ]
    assert reading.faults == [(5, "bad_weight")]


def test_a_file_of_labels_alone(write):
    assert read(write("id,label\n7,1\n")).rows == [(2, {}, 1, "7", None, None)]


def test_repeated_columns_are_told_apart(write):
    assert read(write("a,a,a.1\n1,2,3\n")).features == [{"a": 1, "a.2": 2, "a.1": 3}]


@pytest.mark.parametrize("content", ["", "\n", "a,label", "a,label\n"])
def test_a_file_without_rows(write, content):
    assert read(write(content)).rows == []


@pytest.mark.parametrize(
    ("name", "content", "fields", "message"),
    [
        ("a.csv", CLEAN.encode("utf-16"), {}, "UTF-16"),
        ("a.csv", "größe,label\n1,1\n".encode("latin-1"), {}, "not UTF-8"),
        ("a.csv", gzip.compress(b"a\n1\n"), {}, "not UTF-8 text"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], {}, "cut short"),
        ("a.csv", "39,clerk,0\n50,cook,1\n", {}, "no header.*--columns"),
        ("a.json", '[{"a": 1}]', {}, "JSON array"),
        ("a.jsonl", '[\n{"a": 1},\n{"a": 2}\n]', {}, "JSON array"),
        ("a.parquet", CLEAN, {}, "as Parquet"),
        ("a.csv", "1,2\n3,4\n", {}, "no header"),
        ("a.csv", CLEAN, {"weight": "w"}, "--weight names 'w'.*amount"),
        ("a.csv", CLEAN, {"label": "y"}, "--label names 'y'"),
        ("a.csv", CLEAN, {"ignore": ("town",)}, "--ignore names 'town'"),
        ("a.csv", "label,Label\n1,1\n", {}, "two columns"),
        ("a.csv", "a;label\n1.234;1\n", {}, "'1.234'.*--decimal"),
        ("a.csv", "a,label\n01/02/2024,1\n", {}, "day or the month first"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_cannot_be_read_is_named(write, name, content, fields, message):
    with pytest.raises(StreamLogitError, match=message):
        read(write(content, name), Schema(**fields))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(StreamLogitError, match=r"nothing\.csv: No such file"):
        read(tmp_path / "nothing.csv")


def test_options_settle_doubts(write):
    assert read(write("a;label\n1.234;1\n"), decimal=",").column("a") == [1234]
    assert read(write("a;label\n1.234;1\n"), decimal=".").column("a") == [1.234]
    assert read(write("a:label\n2:1\n"), separator=":").column("a") == [2]


@pytest.mark.parametrize(
    ("labels", "warned"),
    [("0" * 40 + "1" * 12, True), ("0" * 900 + "1" * 600, True), ("0" * 40 + "110", False)],
    ids=["short", "long", "unsorted"],
)
def test_a_file_sorted_by_label_is_called_out(write, caplog, labels, warned):
    read(write("a,label\n" + "".join(f"1,{label}\n" for label in labels)))
    assert caplog.text.count("sorted by label") == warned


def test_a_file_needs_no_kafka_client(write):
    code = (
        "import sys; from tests.streams.reading import read; read(sys.argv[1]); "
        "print('kafka' in sys.modules, 'confluent_kafka' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, write(CLEAN)], text=True)
    assert output.split() == ["False", "False"]


CELLS = st.text('ab,;"\n é', max_size=6).map(lambda cell: f"w{cell}w")


@property_test
@given(
    st.lists(st.tuples(st.floats(allow_nan=False, allow_infinity=False), CELLS), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_pythons_csv_module_writes_is_read_back(write, rows, separator, quoting):
    content = io.StringIO()
    writer = csv.writer(content, delimiter=separator, quoting=quoting)
    writer.writerows([("x", "word", "label"), *((*row, 1) for row in rows)])
    reading = read(write(content.getvalue()), decimal=".")
    assert reading.features == [{"x": x, "word": word} for x, word in rows]


@property_test
@given(st.lists(st.sampled_from([b'"', b",", b",", b"\n", b"\r", b" ", b"x", b"\0"])))
def test_no_garbage_stops_a_file_or_hides_the_rows_after_it(write, pieces):
    content = b"a,b\nx,x\n" + b"".join(pieces) + b"\nlast,row\n"
    reading = read(write(content), Schema(categorical=("a", "b")), separator=",")
    assert reading.rows[-1][:2] == (content.count(b"\n"), {"a": "last", "b": "row"})


@pytest.mark.parametrize("time", [None, "at"])
def test_times_after_the_first_rows_are_read_as_in_json(tmp_path, time):
    usual = [f"2024-01-01T10:{i % 60:02}:07.5+01:00" for i in range(1100)]
    cells = [*usual, "2 Jan 2024", "1704067200", "2024-02-30", "2024-01-01 10:00", "", " N/A"]
    events = pl.DataFrame({"at": cells, "x": 1.5, "label": 1})
    events.write_csv(tmp_path / "a.csv")
    events.write_ndjson(tmp_path / "a.jsonl")
    table, lines = (read(tmp_path / name, Schema(time=time)) for name in ("a.csv", "a.jsonl"))
    for a, b in zip(table.rows, lines.rows, strict=True):
        assert (a.time, a.features) == (b.time, dict.fromkeys(a.features) | b.features)
    assert len(table.rejects + table.odd_values) == len(lines.rejects + lines.odd_values) == 1


NUMBERS = st.one_of(
    st.floats().map(repr),
    st.decimals(-1e18, 1e18, places=3).map(str),
    st.text("0123456789.-+ex ", max_size=6),
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.tuples(NUMBERS, st.text('a;,"\n', max_size=4), NUMBERS), min_size=1, max_size=3),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_the_kernel_takes_only_numbers_that_python_reads_alike(rows, separator, quoting):
    csv.writer(file := io.StringIO(), delimiter=separator, quoting=quoting).writerows(rows)
    taken = take_numbers(file.getvalue().encode(), len(rows), separator, np.array([1, 0, 1], bool))
    cells = [[row[column] for row in rows] for column in (0, 2)]
    try:
        expected = [[float(cell or "nan") for cell in column] for column in cells]
    except ValueError:
        expected = None
    if expected is None or " " in "".join(cells[0] + cells[1]):
        assert taken is None
        return
    assert repr(taken[0].tolist()) == repr(expected)
    rest = csv.reader(io.StringIO(taken[1].decode()), delimiter=separator)
    assert list(rest) == [[row[1], ""] for row in rows]
