"""What a person sees: progress while a run lasts, and a summary when it ends."""

from collections.abc import Iterator
from contextlib import contextmanager

from stream_logit.cli.logs import plain
from stream_logit.monitoring.snapshot import Snapshot
from stream_logit.persistence.archive import State
from stream_logit.service.loop import Display


@contextmanager
def progress() -> Iterator[Display]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

    columns = SpinnerColumn(), BarColumn(16), TextColumn("{task.description}", markup=False)
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=None)

        def show(snapshot: Snapshot, fraction: float | None) -> None:
            total = None if fraction is None else 1.0
            bar.update(task, description=_status(snapshot), completed=fraction, total=total)

        yield show


def _status(snapshot: Snapshot) -> str:
    progress, loss = snapshot.progress, snapshot.recent.log_loss
    parts = [f"{progress.events:,} events", f"{snapshot.events_per_second:,.0f}/s"]
    parts += [] if loss is None else [f"log loss {loss:.4f}"]
    counts = {
        "behind": sum(progress.lag.values()),
        "waiting": progress.waiting,
        "rejected": sum(progress.rejected.values()),
    }
    return " · ".join(parts + [f"{count:,} {name}" for name, count in counts.items() if count])


def closing_summary(summary: State) -> str:
    def listed(counts: dict[str, int]) -> str:
        return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())

    reasons = summary["rejected_by_reason"]
    lines = {
        "Events": f"{summary['events']:,}",
        "Learned": f"{summary['learned']:,}",
        "Rejected": f"{summary['rejected']:,}" + (f" ({listed(reasons)})" if reasons else ""),
        "Deletes": summary["deletes"] and f"{summary['deletes']:,} skipped",
        "Skipped": summary["skipped"] and f"{summary['skipped']:,}",
        "Waiting": summary["waiting"] and f"{summary['waiting']:,} for a label",
        "Labels": listed(summary["label_outcomes"]),
        "Log loss": summary["log_loss"] is not None and f"{summary['log_loss']:.4f}",
        "Accuracy": summary["accuracy"] is not None and f"{summary['accuracy']:.1%}",
        "Alarms": f"{summary['alarms']:,}",
        "State": summary["state"],
    }
    rows = [(name, text) for name, text in lines.items() if text]
    odd_values = sorted(summary["odd_values"].items(), key=lambda item: -item[1]["count"])
    rows[3:3] = [
        ("Odd", f"{odd['count']:,} in {name}, read as missing: {odd['example']}")
        for name, odd in odd_values[:10]
    ]
    return "\n".join(f"{name:<10}{plain(text)}" for name, text in rows)
