"""A table with every sort of awkward cell, in each file format."""

import gzip
import random

import polars as pl


def messy_table(seed, rows=1400):
    """Its `late` columns stay empty past the look-ahead, so their types are settled in flight."""
    choice = random.Random(seed).choice
    table = {
        "x": lambda n: choice(["1.5", "-2e-3", " 7", "NA", "nan", "inf", "x"] + ["0.1"] * 90),
        "word": lambda n: choice(["a", "b,\nc", "12", "NA", "null"]),
        "late_codes": lambda n: choice(["12", "A1", "7", None]) if n > 1100 else None,
        "late_numbers": lambda n: "oops" if n == 1050 else str(n) if n > 1050 else "NA",
        "t": lambda n: choice(["1/2/2024", "1/13/2024", "1704067200"]) if n > 1200 else None,
        "w": lambda n: choice(["1", "0.5", None] * 20 + ["-1"]),
        "id": str,
        "label": lambda n: choice(["1", "no", None] * 20 + ["maybe"]),
    }
    return pl.DataFrame({name: [cell(n) for n in range(rows)] for name, cell in table.items()})


def save(table, path):
    if path.suffix == ".parquet":
        table.write_parquet(path)
    else:
        content = (table.write_csv() if ".csv" in path.name else table.write_ndjson()).encode()
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path
