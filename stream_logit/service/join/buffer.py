"""Joining events and their late labels by id: the memory and the file that the kernels work on."""

import math
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Record, Records
from stream_logit.persistence.records import by_name
from stream_logit.service.join import decisions, pages, queues
from stream_logit.service.join import table as tables
from stream_logit.service.join.decisions import STEP, TALLY, Plan
from stream_logit.service.join.entries import SAVED, Changes, Codes, Entries
from stream_logit.service.join.queues import NONE
from stream_logit.service.join.row_file import RowFile
from stream_logit.service.join.table import (
    EARLY,
    ENTRY,
    FORGOTTEN,
    PARTITION,
    QUEUES,
    STATUS,
    WAITING,
    Table,
)
from stream_logit.streams.blobs import Blobs

REMEMBERED_IDS = 500_000
"""How many ids are known after their wait is over, to tell a repeat or a late label."""

PIECE_BYTES = 8 << 20
"""Entries are copied and saved in pieces of about this size."""
_BYTES_PER_ENTRY = 200  # Besides its row, while it is copied.
_SORTED_AT_ONCE = 1 << 17
_SPARE_BYTES = 128 << 20
_SPARE_TEXTS = 1000

Slots = NDArray[np.integer[Any]]


class Join:
    """Told of events, labels and the time, it says what to learn. It knows no source or model."""

    def __init__(
        self, wait: float, silence_is_negative: bool, capacity: int, folder: Path | None = None
    ) -> None:
        self.codes, self.partitions, self.rows = Codes(), Codes(), RowFile(folder)
        self._secrets = np.array([secrets.randbits(64) | 1 for _ in range(2)], np.uint64)
        self._next_review = _SPARE_BYTES
        slots = [pages.zeros(0, np.int32) for _ in range(3)]
        arrays = [np.zeros(1, STATUS), pages.zeros(0, ENTRY), np.zeros(0, PARTITION), *slots]
        self._table = Table._make([*arrays, *(queues.new_queue() for _ in QUEUES)])
        self.status: Record = self._table.status.view(np.recarray)[0]
        self.status.wait, self.status.silence_is_negative = wait, silence_is_negative
        self.status.capacity, self.status.remembered = capacity, REMEMBERED_IDS
        self.status.now = -math.inf

    def __len__(self) -> int:
        return int(self.status.stages[WAITING:].sum())

    @property
    def waiting(self) -> int:
        return int(self.status.stages[WAITING])

    @property
    def early(self) -> int:
        """How many labels wait for their events."""
        return int(self.status.stages[EARLY])

    def labels_reached(self) -> dict[str, float]:
        """For each partition of labels, a time before which all its labels have been read."""
        times = self._table.partitions["labels_reached"].tolist()
        return dict(zip(self.partitions.texts, times, strict=False))

    def oldest_wait(self) -> float:
        """When the event with the first deadline began to wait."""
        entries = self._table.entries
        first = entries["deadline"].min(initial=math.inf, where=entries["stage"] == WAITING)
        return float(first - self.status.wait)

    def latest_match(self) -> float:
        """When the latest event began to wait whose label has been read."""
        entries = self._table.entries
        is_event = (entries["stage"] != EARLY) & (entries["stage"] != FORGOTTEN)
        is_matched = is_event & (entries["label"] != NONE) & np.isfinite(entries["deadline"])
        last = entries["deadline"].max(initial=-math.inf, where=is_matched)
        return float(last - self.status.wait)

    def keys(self, ids: Blobs) -> NDArray[np.uint64]:
        return ids.hashes(self._secrets)

    def read_events(
        self, records: Records, now: float, horizon: float, *, is_lenient: bool, has_labels: bool
    ) -> Plan:
        """After this or `read_labels`, `store` the rows that are `unstored`."""
        plan = self._prepare(len(records))
        decisions.read_events(self._table, plan, records, horizon, is_lenient, has_labels)
        decisions.pass_time(self._table, plan, min(now, horizon), False)
        return self._trimmed(plan)

    def read_labels(self, records: Records) -> Plan:
        plan = self._prepare(len(records))
        decisions.read_labels(self._table, plan, records)
        return self._trimmed(plan)

    def pass_time(self, now: float, *, is_caught_up: bool = False) -> Plan:
        plan = self._prepare(0)
        decisions.pass_time(self._table, plan, now, is_caught_up)
        return self._trimmed(plan)

    def unstored(self, records: Records) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The places of the records that need a row: events that wait, and mere ids."""
        places = np.flatnonzero(records["slot"] != NONE)
        entries, slots = self._table.entries, records["slot"][places]
        is_current, waits = entries["row"][slots] == ~places, entries["stage"][slots] == WAITING
        return places[is_current & waits], places[is_current & ~waits]

    def store(self, slots: Slots, rows: Blobs) -> None:
        entries = self._table.entries
        entries["row"][slots], entries["size"][slots] = self.rows.append(rows), rows.sizes

    def withdraw(self, step: Record) -> None:
        """Forget an event that the model refused to score, unless its wait is over already."""
        if step["slot"] != NONE and self._table.entries[step["slot"]]["turn"] == step["turn"]:
            tables.withdraw(self._table, int(step["slot"]))

    def forget_unused_texts(self) -> None:
        """Before new ones get codes. A stream could bring a new class with every label."""
        entries, old = self._table.entries, self.codes
        if len(old.texts) > 3 * len(entries) + _SPARE_TEXTS:
            self.codes = Codes()
            for name in ("label", "labelled_fields"):
                entries[name] = self.codes.recode(entries[name], old.texts)

    def take_changes(self) -> Changes:
        entries, slots = self._table.entries, self._table.changed[: self.status.n_changed]
        entries["is_changed"][slots], self.status.n_changed = False, 0
        return slots[self._is_in_use(slots)]

    def saved_in(self, segments: list[int], along_with: Slots) -> Slots:
        is_wanted = np.isin(self._table.entries["segment"], segments)
        is_wanted[along_with] = True
        return np.flatnonzero(is_wanted)

    def pieces(self, slots: Slots) -> Iterator[Slots]:
        """Few enough in each to be in memory together, and with rows that lie near each other."""
        entries = self._table.entries
        for first in range(0, len(slots), _SORTED_AT_ONCE):
            some = slots[first : first + _SORTED_AT_ONCE]
            some = some[np.argsort(entries["row"][some])]
            ends = np.cumsum(entries["size"][some] + _BYTES_PER_ENTRY)
            count = math.ceil(ends[-1] / PIECE_BYTES)
            cuts = np.searchsorted(ends, ends[-1] / count * np.arange(1, count))
            yield from filter(len, np.split(some, cuts))

    def save(self, slots: Slots, segment: int) -> Entries:
        """The caller must put them in this segment."""
        entries, codes = self._table.entries.take(slots), Codes()
        self._table.entries["segment"][slots] = np.where(entries["stage"] == FORGOTTEN, 0, segment)
        records = by_name(entries, SAVED)
        for name, ours in self._coded().items():
            records[name] = codes.recode(records[name], ours.texts)
        return Entries(records, codes.texts, self.rows.read(entries["row"], entries["size"]))

    def restore(self, segments: Iterable[tuple[int, Entries]]) -> None:
        """Before the first step, take all that was saved, in order."""
        for segment, saved in segments:
            entries = np.zeros(len(saved.records), ENTRY)
            for name in SAVED.fields or ():
                entries[name] = saved.records[name]
            for name, ours in self._coded().items():
                entries[name] = ours.recode(entries[name], saved.texts)
            entries["key"] = self.keys(saved.ids)
            entries["row"] = self.rows.append(saved.rows)
            entries["segment"] = segment
            gone = entries["stage"] == FORGOTTEN
            entries["segment"][gone] = entries["turn"][gone] = 0
            self._make_room(len(entries), 0)
            tables.restore(self._table, entries)
            self._compact_rows_if_due()
        self._make_room(0, len(self))
        tables.queue_restored(self._table)

    def _coded(self) -> dict[str, Codes]:
        return {"label": self.codes, "labelled_fields": self.codes, "partition": self.partitions}

    def _prepare(self, records: int) -> Plan:
        most = records + max(int(self.status.allowance), 0)
        self._make_room(records, most)
        self._compact_rows_if_due()
        self.status.n_steps = 0
        return Plan(np.empty(most, STEP), np.zeros(1, TALLY))

    def _trimmed(self, plan: Plan) -> Plan:
        return plan._replace(steps=plan.steps[: self.status.n_steps])

    def _is_in_use(self, slots: Slots | slice = slice(None)) -> NDArray[np.bool_]:
        """A forgotten entry that was saved stays until that has been saved too."""
        entries = self._table.entries
        return (entries["stage"][slots] != FORGOTTEN) | (entries["segment"][slots] != 0)

    def _make_room(self, entries: int, items: int) -> None:
        if self.status.n_free < entries:
            self._free_slots(entries)
        table = self._table
        names = self.partitions.texts[len(table.partitions) :]
        news = [(partition_number(name), -math.inf) for name in names]
        roomy: dict[str, Any] = {
            q: queues.with_room(getattr(table, q), table.entries, items) for q in QUEUES
        }
        partitions = np.append(table.partitions, np.array(news, PARTITION))
        self._table = table._replace(partitions=partitions, **roomy)

    def _free_slots(self, count: int) -> None:
        """Take back those of forgotten entries, and add more unless an eighth is then free."""
        table, needed = self._table, int(np.count_nonzero(self._is_in_use())) + count
        if 8 * needed > 7 * len(table.entries):
            size = 3 * needed // 2
            entries, changed = pages.grown(table.entries, size), pages.grown(table.changed, size)
            lookup = pages.zeros(2 * size, np.int32)
            self._table = table = table._replace(entries=entries, changed=changed, lookup=lookup)
        is_free = ~self._is_in_use()
        table.lookup.fill(NONE)
        tables.fill_lookup(table.lookup, table.entries, is_free)
        free = np.flatnonzero(is_free)[::-1].astype(np.int32)
        self._table = table._replace(free=free)
        self.status.n_free = len(free)

    def _compact_rows_if_due(self) -> None:
        """Copy the rows in use to a new file, once they are under a third of the old one."""
        if self.rows.size < self._next_review:
            return
        entries, is_used = self._table.entries, self._is_in_use()
        used = int(entries["size"].sum(where=is_used))
        if self.rows.size > 3 * used:
            old, self.rows = self.rows, RowFile(self.rows.folder)
            for slots in self.pieces(np.flatnonzero(is_used)):
                self.store(slots, old.read(entries["row"][slots], entries["size"][slots]))
        self._next_review = self.rows.size + used // 2 + _SPARE_BYTES


def partition_number(partition: str) -> int:
    """3 for `topic/3`, and 0 for a file."""
    digits = partition.rpartition("/")[2]
    return int(digits) if digits.isdecimal() and len(digits) < 10 else 0
