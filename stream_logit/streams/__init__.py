"""Sources and sinks, and the decoding of their records into events."""
