"""Joining events and their late labels by id."""

import heapq
import math
from collections import Counter, OrderedDict, deque
from collections.abc import Iterable
from typing import NamedTuple

from stream_logit.service.join.entries import Changes, Entry, Stage

REMEMBERED_IDS = 500_000
"""How many ids are known after their wait is over, to tell a repeat or a late label."""

OUTCOMES = (
    "joined",
    "early",
    "duplicate",
    "late",
    "unmatched",
    "expired",
    "negative",
    "repeated_event",
    "ambiguous",
    "no_id",
    "over_capacity",
)

_FIELDS_KEPT = 3

Queue = list[tuple[float, int, str]]


class Example(NamedTuple):
    """An event whose turn to be learned has come."""

    entry: Entry
    label: float | str


class Join:
    """Told of events, labels and the time, it says what to learn. It knows no source or model.

    When silence means negative, every event is learned at the end of its wait, whether or not a
    label came. Learning the positives at once would put them ahead of their negatives.
    """

    def __init__(
        self, wait: float, silence_is_negative: bool, capacity: int, entries: Iterable[Entry] = ()
    ) -> None:
        self.wait = wait
        self.entries: dict[str, Entry] = {}
        self.outcomes: Counter[str] = Counter()
        self.pairs: Counter[tuple[str, str]] = Counter()
        """How often an event's partition and a label's have met."""
        self.waiting, self.capacity = 0, capacity
        self.allowance: float = math.inf
        """How many more waits may end before the caller renews this. The rest stay due."""
        self.labels_reached: dict[str, float] = {}
        """For each partition of labels, a time before which all its labels have been read."""
        self.ambiguity: tuple[str, tuple[str, ...]] | None = None
        """The id and the fields of the last record that may have been a label, not an event."""
        self._silence_is_negative = silence_is_negative
        self._early: OrderedDict[str, Entry] = OrderedDict()
        self._changes: Changes = {}
        self._deadlines: Queue = []
        self._labelled: Queue = []
        self._undated: deque[Entry] = deque()
        self._settled: deque[tuple[int, str]] = deque()
        self._turn, self._now = 0, -math.inf
        for entry in sorted(entries, key=lambda entry: entry.turn):
            self._turn = entry.turn
            self._file(entry)

    @property
    def early(self) -> int:
        """How many labels wait for their events."""
        return len(self._early)

    @property
    def change_count(self) -> int:
        return len(self._changes)

    def awaits_label(self, id: str) -> bool:
        entry = self.entries.get(id)
        return entry is not None and entry.stage == Stage.WAITING and entry.label is None

    def take_changes(self) -> Changes:
        changes, self._changes = self._changes, {}
        return changes

    def add_event(self, entry: Entry, time: float, *, past_capacity: bool = False) -> bool:
        """Let an event wait, and tell whether it does. It may bring its own label."""
        known = self.entries.get(entry.id)
        label, entry.label, entry.deadline = entry.label, None, self._deadline(time)
        is_repeat = known is not None and known.stage != Stage.EARLY
        # An id whose wait is long over may be used again.
        if known and is_repeat and (known.stage == Stage.WAITING or time <= known.deadline):
            if label is None and not set(known.labelled_fields) <= set(entry.names):
                self.outcomes["ambiguous"] += 1
                self.ambiguity = entry.id, tuple(set(known.labelled_fields) - set(entry.names))
            else:
                self.outcomes["repeated_event"] += 1
            if label is not None:
                self._label(known, label, time)
            return False
        if label is not None:
            entry.labelled_fields = entry.names[:_FIELDS_KEPT]
        if self.waiting >= self.capacity and not past_capacity:
            self.outcomes["over_capacity"] += 1
            entry.stage = Stage.EXPIRED
        self._put(entry)
        if known and known.stage == Stage.EARLY:
            del self._early[entry.id]
            self._note_match(entry, known)
            assert known.label is not None
            self._label(
                entry,
                known.label,
                known.label_time,
                "early" if known.label_time <= time else "joined",
            )
        if label is not None:
            self._label(entry, label, -math.inf)  # It is due at once, wherever the clock stands.
        return entry.stage == Stage.WAITING

    def add_label(self, entry: Entry, time: float) -> None:
        """`time` is -inf for a label that was read ahead of the events and does not say."""
        assert entry.label is not None
        if time > self.labels_reached.get(entry.partition, -math.inf):
            self.labels_reached[entry.partition] = time
        if known := self.entries.get(entry.id):
            entry.label_time = time
            self._note_match(known, entry)
            self._label(known, entry.label, time)
        else:
            entry.label_time = time
            entry.deadline = self._deadline(time) if time > -math.inf else math.inf
            self._put(entry)

    def drop_oldest_labels(self) -> None:
        """Keep to the capacity. The oldest early labels are the likeliest to have no event."""
        while len(self._early) > self.capacity:
            self.outcomes["over_capacity"] += 1
            self._forget(next(iter(self._early.values())))

    def withdraw(self, entry: Entry) -> None:
        """Forget an event that the model refused to score."""
        if self.entries.get(entry.id) is entry:
            self.waiting -= entry.stage == Stage.WAITING
            self._forget(entry)

    def due(self, now: float) -> list[Example]:
        """Let time pass."""
        self._now = max(self._now, now)
        examples = self._labelled_by(now) if self._labelled else []
        while self._deadlines and self._deadlines[0][0] < now and self.allowance > 0:
            if not (entry := self._pop(self._deadlines)):
                continue
            if entry.stage == Stage.EARLY:
                self.outcomes["unmatched"] += 1
                self.allowance -= 1
                self._forget(entry)
            elif entry.label is not None:
                examples.append(self._settle(entry, Stage.LEARNED, entry.label))
            elif self._silence_is_negative:
                self.outcomes["negative"] += 1
                examples.append(self._settle(entry, Stage.EXPIRED, 0.0))
            else:
                self.outcomes["expired"] += 1
                self._settle(entry, Stage.EXPIRED, math.nan)
        return examples

    def catch_up(self, now: float) -> list[Example]:
        """There are no more events for now, so labels that were read ahead need not hold back."""
        while self._undated and now > -math.inf and self.allowance > 0:
            entry = self._undated.popleft()
            if self.entries.get(entry.id) is entry:
                self.allowance -= 1
                self.waiting -= entry.stage == Stage.WAITING
                entry.deadline = self._deadline(now)
                self._put(entry)
        return self._labelled_by(math.inf) + self.due(now)

    def _note_match(self, event: Entry, label: Entry) -> None:
        """A label without a time was written after its event, and so were all that follow it."""
        self.pairs[event.partition, label.partition] += 1
        if label.label_time == -math.inf and event.stage != Stage.EARLY:
            reached = self.labels_reached.get(label.partition, -math.inf)
            if reached < event.deadline - self.wait < math.inf:
                self.labels_reached[label.partition] = event.deadline - self.wait

    def _deadline(self, time: float) -> float:
        """A record that comes behind its time still gets a whole wait. Without any time, no end."""
        start = max(time, self._now)
        return start + self.wait if start > -math.inf else math.inf

    def _label(
        self, entry: Entry, label: float | str, time: float, outcome: str = "joined"
    ) -> None:
        if entry.label is not None:
            outcome = "duplicate"
        elif entry.stage == Stage.EXPIRED or time > entry.deadline:
            outcome = "late"
        else:
            entry.label, entry.label_time = label, time
            self._changes[entry.id] = entry
            self._queue_labelled(entry)
        self.outcomes[outcome] += 1

    def _labelled_by(self, now: float) -> list[Example]:
        examples = []
        while self._labelled and self._labelled[0][0] <= now and self.allowance > 0:
            if (entry := self._pop(self._labelled)) and entry.label is not None:
                examples.append(self._settle(entry, Stage.LEARNED, entry.label))
        return examples

    def _settle(self, entry: Entry, stage: Stage, label: float | str) -> Example:
        """The id stays known, without its event."""
        self.waiting -= 1
        self.allowance -= 1
        settled = Entry(entry.id, stage, entry.partition, entry.offset, 0, entry.deadline)
        settled.label, settled.labelled_fields = entry.label, entry.labelled_fields
        self._put(settled)
        return Example(entry, label)

    def _put(self, entry: Entry) -> None:
        self._turn = entry.turn = self._turn + 1
        self._changes[entry.id] = entry
        self._file(entry)

    def _file(self, entry: Entry) -> None:
        self.entries[entry.id] = entry
        if entry.stage >= Stage.LEARNED:
            self._settled.append((entry.turn, entry.id))
            if len(self._settled) > REMEMBERED_IDS and (
                oldest := self._at(*self._settled.popleft())
            ):
                self._forget(oldest)
            return
        if entry.deadline == math.inf:
            self._undated.append(entry)
        else:
            heapq.heappush(self._deadlines, (entry.deadline, entry.turn, entry.id))
        if entry.stage == Stage.EARLY:
            self._early[entry.id] = entry
            self._early.move_to_end(entry.id)
        else:
            self.waiting += 1
            self._queue_labelled(entry)
        if len(self._deadlines) > 2 * (self.waiting + self.early) + 100_000:
            self._deadlines = sorted(item for item in self._deadlines if self._at(*item[1:]))
        if len(self._undated) > 2 * (self.waiting + self.early) + 100_000:
            self._undated = deque(e for e in self._undated if self.entries.get(e.id) is e)

    def _queue_labelled(self, entry: Entry) -> None:
        if entry.label is not None and not self._silence_is_negative:
            heapq.heappush(self._labelled, (entry.label_time, entry.turn, entry.id))

    def _pop(self, queue: Queue) -> Entry | None:
        return self._at(*heapq.heappop(queue)[1:])

    def _at(self, turn: int, id: str) -> Entry | None:
        """Queues are not searched when an entry is replaced, so their items can be stale."""
        entry = self.entries.get(id)
        return entry if entry and entry.turn == turn else None

    def _forget(self, entry: Entry) -> None:
        del self.entries[entry.id]
        self._early.pop(entry.id, None)
        self._changes[entry.id] = Entry(entry.id, Stage.FORGOTTEN, entry.partition, entry.offset)
