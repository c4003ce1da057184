"""From an address to a source or a sink. A Kafka client is imported only for a topic."""

from collections.abc import Collection

from stream_logit.persistence.archive import State
from stream_logit.streams.contract import Sink, Source
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.files.sink import open_file_sink
from stream_logit.streams.files.source import FileSource
from stream_logit.streams.kafka.address import Address, is_kafka
from stream_logit.streams.kafka.prefetching import PrefetchingSource
from stream_logit.streams.kafka.sink import TopicSink
from stream_logit.streams.options import ClientSettings, SourceOptions


def open_source(
    address: str,
    decoder: EventDecoder,
    *,
    resume: State | None = None,
    options: SourceOptions | None = None,
) -> Source:
    """Open a file, `-` or `kafka://host:port/topic`, and go on from `resume` if there is one."""
    options = options or SourceOptions()
    if is_kafka(address):
        return PrefetchingSource(Address.parse(address), decoder, resume, options)
    return FileSource(address, decoder, resume, options)


def open_sink(
    address: str,
    *,
    resume: State | None = None,
    client: ClientSettings | None = None,
    source_partitions: Collection[str] = (),
) -> Sink:
    """Open a file, `-` or a topic, for the rows that come of `source_partitions`.

    A file loses what this state wrote after `resume` was committed. A new topic gets a partition
    for each of the source's.
    """
    if is_kafka(address):
        count = len(source_partitions) or None
        return TopicSink(Address.parse(address), client or ClientSettings(), count)
    return open_file_sink(address, resume, source_partitions)
