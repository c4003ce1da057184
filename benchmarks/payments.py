"""Card payments as a producer sends them, the main case of the file and Kafka benchmarks.

They are nested, with a string id, an ISO time, integer codes, three fields of high cardinality,
gaps of three kinds (a null, a null object, an absent key) and about 0.5% positives.
"""

import heapq

import msgspec
import numpy as np
from scipy.special import expit

PER_SECOND = 50
LONGEST_DELAY = 1800
"""Of a late label, in seconds."""

_START = np.datetime64("2026-03-02T00:00:00", "ms")
_COUNTRIES = ["US", "GB", "DE", "FR", "NO", "SE", "ES", "IT", "BR", "IN", "NG", "JP"]
_CURRENCIES = ["USD", "EUR", "GBP", "NOK"]
_CHANNELS = ["web", "app", "store"]
_SYSTEMS = ["ios", "android", "windows", "macos", "linux"]
_CODES = [5411, 5812, 5541, 5999, 4121, 5732, 7995, 4829, 5967, 6051]


def payments(size, seed=0):
    """Events with their labels, in order of time."""
    rng = np.random.default_rng(seed)

    def skewed(count):
        """Indices below `count`, the low ones far more often."""
        return (count * rng.random(size) ** 3).astype(int)

    def with_gaps(values, share):
        return np.where(rng.random(size) < share, None, values)

    user, merchant, device = skewed(200_000), skewed(5_000), skewed(50_000)
    country, channel = user % len(_COUNTRIES), skewed(len(_CHANNELS))
    code = merchant % len(_CODES)
    amount, age = rng.lognormal(3.5, 1.2, size), rng.exponential(700, size).astype(int)
    distance, attempts = rng.exponential(40, size), rng.poisson(0.2, size)
    trusted = rng.random(size) < 0.8
    logit = (
        -5.6
        + 0.6 * (np.log(amount) - 3.5)
        + 1.2 * (age < 30)
        + 0.008 * distance
        + 0.7 * attempts
        - 0.9 * trusted
        + rng.normal(0, 0.5, 5_000)[merchant]
        + rng.normal(0, 0.4, len(_COUNTRIES))[country]
        + rng.normal(0, 0.4, len(_CODES))[code]
    )
    seconds = np.cumsum(rng.exponential(1 / PER_SECOND, size))
    columns = {
        "time": _iso(seconds),
        "amount": amount.round(2),
        "currency": np.take(_CURRENCIES, skewed(len(_CURRENCIES))),
        "channel": np.take(_CHANNELS, channel),
        "attempts": attempts,
        "user": user,
        "age": with_gaps(age, 0.05),
        "country": np.take(_COUNTRIES, country),
        "merchant": merchant,
        "mcc": np.take(_CODES, code),
        "device": with_gaps(device, 0.1),
        "os": np.take(_SYSTEMS, device % len(_SYSTEMS)),
        "trusted": trusted,
        "distance": with_gaps(distance.round(1), 0.2),
        "label": 1 * (rng.random(size) < expit(logit)),
    }
    for start in range(0, size, 10_000):
        rows = zip(*(v[start : start + 10_000].tolist() for v in columns.values()), strict=True)
        for number, row in enumerate(rows, start):
            yield _event(number, **dict(zip(columns, row, strict=True)))


def _event(number, *, user, age, country, merchant, mcc, device, os, trusted, distance, **flat):
    event = {
        "id": f"pay_{number * 0x9E3779B97F4A7C15 % 2**64:016x}",
        **flat,
        "user": {"id": f"u{user}", "age_days": age, "country": country},
        "merchant": {"id": f"m{merchant}", "mcc": mcc},
        "device": None if device is None else {"id": f"d{device}", "os": os, "trusted": trusted},
    }
    if distance is not None:
        event["km_from_home"] = distance
    return event


def with_late_labels(events, seed=0):
    """The events without labels, and each label as a record of its own, all in order of time."""
    rng, due = np.random.default_rng(seed), []
    for event in events:
        while due and due[0][0] <= event["time"]:
            yield _label(*heapq.heappop(due))
        delay = np.timedelta64(int(1000 * LONGEST_DELAY * rng.random()) + 1, "ms")
        time = f"{np.datetime64(event['time'][:-1]) + delay}Z"
        heapq.heappush(due, (time, event["id"], event["label"]))
        yield {name: value for name, value in event.items() if name != "label"}
    yield from (_label(*label) for label in sorted(due))


def _label(time, id, label):
    return {"id": id, "time": time, "label": label}


def _iso(seconds):
    return np.datetime_as_string(_START + (1000 * seconds).astype("m8[ms]"), timezone="UTC")


def json_lines(records):
    return map(msgspec.json.encode, records)


def write_json_lines(records, path):
    with open(path, "wb") as file:
        file.writelines(line + b"\n" for line in json_lines(records))
