"""From JSON records and table rows to events."""
