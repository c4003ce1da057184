"""From events to named inputs, and from those to the columns that have a weight."""
