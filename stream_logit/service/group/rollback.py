"""Rolling a group back from outside it, whether or not its workers run."""

import logging
import tempfile
import uuid
from contextlib import ExitStack, closing
from pathlib import Path

from stream_logit.errors import StateError, StreamLogitError
from stream_logit.persistence.archive import State
from stream_logit.persistence.folder import StateFolder
from stream_logit.persistence.history import History, HistoryEntry
from stream_logit.service import revisions
from stream_logit.service.group.history_topic import HistoryTopic, Listing
from stream_logit.service.group.ledger import Increment, Ledger, Rollback
from stream_logit.service.group.model_log import ModelLog, own_topic
from stream_logit.streams.kafka.address import Address
from stream_logit.streams.kafka.connecting import connect
from stream_logit.streams.kafka.survey import patiently
from stream_logit.streams.options import ClientSettings

log = logging.getLogger(__name__)


class GroupRollback:
    """`saved` is the checkpoint of one of its workers, which may be far behind."""

    def __init__(self, saved: State, settings: ClientSettings, resources: ExitStack) -> None:
        self._saved, self._resources, self._group = saved, resources, saved["identity"]["--group"]
        self._client = client = connect(Address.parse(saved["source_name"]).servers, settings)
        self._admin = resources.enter_context(closing(client.admin()))
        topic = own_topic(self._group, "model")
        self._log = resources.enter_context(closing(ModelLog(client, self._admin, topic)))
        self._topic = HistoryTopic(client, own_topic(self._group, "history"), saved["lineage"])
        self._listings: list[Listing] | None = None

    def roll_back(self, folder: StateFolder | None, own: History, seconds: float) -> State:
        """One transaction makes the change. `folder` is None while a worker has it."""
        ledger, history = self._ledger(), own
        if not folder:
            path = Path(self._resources.enter_context(tempfile.TemporaryDirectory()))
            folder = self._resources.enter_context(closing(StateFolder(path)))
            history = History(path, own.most_bytes)
        source = history if self._fetch(history, own, seconds) else own
        entry, before = source.at(seconds), ledger.identity
        model, identity = revisions.restored(source, entry, before, before["--label-wait"])
        checkpoint = revisions.Checkpoint(self._saved, folder, history)
        undo = self._keep(checkpoint, ledger, revisions.BEFORE_ROLLBACK)

        id = uuid.uuid4().hex
        rollback = Rollback(identity, model.to_state(), revisions.rollback_note(entry))
        with closing(self._client.transactor(own_topic(self._group, id), self._log.room)) as writer:
            writer.commit(
                self._log.increment_messages(Increment(id, 1, rollback=rollback)), {}, None
            )
        ledger = self._ledger()
        self._keep(checkpoint, ledger, ledger.note)
        return revisions.rollback_report(entry, ledger.model, before, identity, undo)

    def _ledger(self) -> Ledger:
        ledger = patiently(self._log.recover)
        if ledger is None or ledger.lineage != self._saved["lineage"]:
            raise StateError(f"Kafka no longer has the group {self._group!r} of this state")
        return ledger

    def _fetch(self, history: History, own: History, seconds: float) -> bool:
        """Whether the group has a snapshot that comes nearer to the time than the worker's own."""
        try:
            self._listings = self._topic.open(self._admin)
        except StreamLogitError as error:
            log.warning("going by this folder's snapshots alone: %s", error)
            return False
        times = (entry.milliseconds for entry in own.entries)
        nearest = max((at for at in times if at <= round(1000 * seconds)), default=0)
        for listing in reversed(self._listings):
            if nearest < listing.entry.milliseconds <= round(1000 * seconds):
                for entry, checkpoint in self._topic.read(self._admin, [listing]):
                    history.insert(entry, checkpoint)
                    return True
        return False

    def _keep(
        self, checkpoint: revisions.Checkpoint, ledger: Ledger, note: str
    ) -> HistoryEntry | None:
        """A snapshot of the group as it is now, if there is room for one."""
        counts = {"events": ledger.counts.events, "learned": ledger.counts.learned}
        checkpoint.replace(ledger.model, ledger.identity)
        checkpoint.state |= {
            "revision": ledger.revision,
            "summary": self._saved["summary"] | counts,
            "loss_sums": [float(ledger.quality[name]) for name in ("weight", "loss")],
        }
        entry, history = checkpoint.save(note), checkpoint.history
        if not (snapshot := history.read(entry)):
            return None
        if self._listings is not None:
            self._topic.write(self._admin, entry, snapshot, history.most_bytes)
        return entry
