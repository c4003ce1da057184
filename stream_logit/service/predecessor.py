"""A state that is given as --initial-model. What it has read is not learned again."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from stream_logit.errors import StateError
from stream_logit.features.schema import Schema
from stream_logit.persistence import archive
from stream_logit.persistence.archive import State
from stream_logit.service.earlier_schemas import with_earlier_schema
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.files.source import FileSource
from stream_logit.streams.options import Bookmark, SourceOptions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Predecessor:
    path: Path
    state: State

    def bookmarks(self) -> dict[str, Bookmark]:
        """By partition. A topic is known by its id, as another may have had its name."""
        ids = dict(self.state["identity"].get("topic_ids", {}))
        for source in ("source", "labels"):
            topics = self.state.get(source, {}).get("topics", {})
            ids |= {name: topic["id"] for name, topic in topics.items()}
        return {
            partition: Bookmark(id, offset)
            for partition, offset in self.state["positions"].items()
            if (id := ids.get(partition.rpartition("/")[0]))
        }

    def has_read(self, topic_ids: Collection[str | None]) -> bool:
        return any(bookmark.topic_id in topic_ids for bookmark in self.bookmarks().values())

    def rest_of_file(
        self, name: str, address: str, decoder: EventDecoder, options: SourceOptions
    ) -> FileSource | None:
        """If it has read the start of this file as its "source" or its "labels"."""
        if not (name in self.state and Path(address).is_file()):
            return None
        try:
            rest = FileSource(address, decoder, self.state[name], options)
        except StateError:
            return None
        if name == "source" and next(rest.look_ahead(), None) is None:
            rest.close()
            log.warning("%s has learned all of %s, which now counts twice", self.path, address)
            return None
        return rest

    def hand_over(
        self, folder: Path | None = None, before: Schema | None = None, after: Schema | None = None
    ) -> State:
        """Copy its waiting events to a new folder, and return what is needed to read them.

        `before` is its own schema, and `after` that of the new state.
        """
        log.info(
            "going on from the positions of %s; --start earliest reads it all again", self.path
        )
        state = self.state
        is_same_join = before and after and (before.id, before.time) == (after.id, after.time)
        if folder and is_same_join and self.path.is_dir() and "journal" in state:
            for path in self.path.glob("waiting.*"):
                archive.write_bytes(folder / path.name, [path.read_bytes()])
            earlier = with_earlier_schema(
                state["earlier_schemas"], before, after, state["positions"]
            )
            return {
                "journal": state["journal"],
                "clock": state["clock"],
                "earlier_schemas": earlier,
            }
        if waiting := state["summary"]["waiting"]:
            log.warning(
                "%s events wait for their labels in %s, and stay there; to keep them, run that "
                "state or its group with --amend",
                *(f"{waiting:,}", self.path),
            )
        return {}
