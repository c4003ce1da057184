"""What a person sees: progress while a run lasts, and a summary when it ends."""

from collections.abc import Iterator
from contextlib import contextmanager

from stream_logit.cli.logs import plain
from stream_logit.cli.quality_text import quality_rows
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
    progress, loss, gain = snapshot.progress, snapshot.recent.log_loss, snapshot.recent.gain
    parts = [f"{progress.events:,} events", f"{snapshot.events_per_second:,.0f}/s"]
    parts += [f"log loss {loss:.4f}", f"gain {gain.value:.1%}"] if gain else []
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
    rows = [
        ("Events", f"{summary['events']:,}"),
        ("Learned", f"{summary['learned']:,}"),
        ("Rejected", f"{summary['rejected']:,}" + (f" ({listed(reasons)})" if reasons else "")),
        *(
            ("", f"{count:,} like: {example}")
            for _, count, example in _commonest(summary.get("rejected_fields", {}))
        ),
        *(
            ("Odd", f"{count:,} in {name}, read as missing: {example}")
            for name, count, example in _commonest(summary["odd_values"])
        ),
        ("Deletes", summary["deletes"] and f"{summary['deletes']:,} skipped"),
        ("Skipped", summary["skipped"] and f"{summary['skipped']:,}"),
        ("Waiting", summary["waiting"] and f"{summary['waiting']:,} for a label"),
        ("Labels", listed(summary["label_outcomes"])),
        *quality_rows(summary),
        ("Alarms", f"{summary['alarms']:,}"),
        ("State", summary["state"]),
    ]
    return "\n".join(f"{name:<10}{plain(text)}" for name, text in rows if text)


def _commonest(by_field: State) -> list[tuple[str, int, str]]:
    rows = [(name, cause["count"], cause["example"]) for name, cause in by_field.items()]
    return sorted(rows, key=lambda row: -row[1])[:10]
