from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest

from stream_logit import Schema
from tests.streams.reading import read


@pytest.mark.parametrize("has_list", [False, True])
def test_typed_columns(tmp_path, has_list):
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
    pl.DataFrame(table).drop([] if has_list else "tags").write_parquet(tmp_path / "a.parquet")
    reading = read(tmp_path / "a.parquet", Schema(time="at"))
    features = {"count": 1, "flag": True, "price": 1.5, "quoted": 2.5, "zip": "12"}
    features |= {"day": 86400, "wait": 60, "tags": ["a", "b"], "user.age": 41}
    features |= {"day.hour": "0", "day.weekday": "Fri", "at.hour": "0", "at.weekday": "Mon"}
    if not has_list:
        del features["tags"]
    assert reading.rows[0] == (1, features, 1, str(2**62 + 1), None, moment.timestamp())
    assert (reading.odd, reading.rejects) == ([(2, "user.age")], [])


def test_an_envelope_with_lists(tmp_path):
    after = {"v": [0.5, 2.0], "items": [{"sku": "a"}, {"sku": "b"}], "label": 1}
    pl.DataFrame({"op": ["c", "d"], "after": [after, None]}).write_parquet(tmp_path / "a.parquet")
    reading = read(tmp_path / "a.parquet", Schema(root="after"))
    assert reading.features == [{"v.0": 0.5, "v.1": 2, "items.sku": ["a", "b"]}]
    assert (reading.labels, reading.faults) == ([1], [(2, "delete")])
