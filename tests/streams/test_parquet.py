from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest

from stream_logit.errors import StreamLogitError
from stream_logit.streams.contract import Fields
from tests.streams.reading import read


def test_typed_columns(tmp_path):
    moment = datetime(2024, 1, 1, 0, 0, 0, 123457, UTC)
    table = {
        "id": [2**62 + 1, 7],
        "count": [1, None],
        "flag": [True, False],
        "price": [Decimal("1.50"), None],
        "quoted": ["2.5", "NA"],
        "zip": pl.Series(["12", "34"], dtype=pl.Categorical),
        "day": [date(1970, 1, 2), None],
        "wait": [timedelta(minutes=1), None],
        "tags": [["a", "b"], []],
        "user": [{"age": 41.0}, {"age": float("inf")}],
        "at": [moment, None],
        "label": [True, False],
    }
    pl.DataFrame(table).write_parquet(tmp_path / "a.parquet")
    reading = read(tmp_path / "a.parquet", Fields(time="at"))
    features = {"count": 1, "flag": True, "price": 1.5, "quoted": 2.5, "zip": "12"}
    features |= {"day": 86400, "wait": 60, "tags": ["a", "b"], "user.age": 41}
    assert reading.rows == [(1, features, 1, str(2**62 + 1), None, moment.timestamp())]
    assert reading.faults == [(2, "bad_value")]


def test_a_column_of_another_type_can_be_ignored(tmp_path):
    pl.DataFrame({"blob": [b"x"], "a": [1.0]}).write_parquet(tmp_path / "a.parquet")
    with pytest.raises(StreamLogitError, match=r"'blob'.*--ignore"):
        read(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet", Fields(ignore=("blob",))).features == [{"a": 1.0}]
