"""From an address to a source or a sink. A Kafka client is imported only for a topic."""

from stream_logit.persistence.archive import State
from stream_logit.streams.contract import Fields, Sink, Source
from stream_logit.streams.files.sink import open_file_sink
from stream_logit.streams.files.source import FileSource
from stream_logit.streams.kafka.address import Address, is_kafka
from stream_logit.streams.kafka.sink import TopicSink
from stream_logit.streams.kafka.source import TopicSource
from stream_logit.streams.options import ClientSettings, SourceOptions


def open_source(
    address: str,
    fields: Fields,
    *,
    resume: State | None = None,
    options: SourceOptions | None = None,
) -> Source:
    """Open a file, `-` or `kafka://host:port/topic`, and go on from `resume` if there is one."""
    options = options or SourceOptions()
    if is_kafka(address):
        return TopicSource(Address.parse(address), fields, resume, options)
    return FileSource(address, fields, resume, options)


def open_sink(
    address: str, *, resume: State | None = None, client: ClientSettings | None = None
) -> Sink:
    """Open a file, `-` or a topic. A file loses what was written after `resume` was committed."""
    if is_kafka(address):
        return TopicSink(Address.parse(address), client or ClientSettings())
    return open_file_sink(address, resume)
