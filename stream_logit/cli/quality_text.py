"""A summary's figures of quality, in words and tables."""

from collections.abc import Iterator

from stream_logit.persistence.archive import State


def quality_rows(summary: State) -> Iterator[tuple[str, str]]:
    """Ranges in brackets are 95% confidence intervals."""
    if summary["log_loss"] is None:
        return
    if summary.get("gain") is None:  # An earlier release wrote it.
        yield "Log loss", f"{summary['log_loss']:.4f}"
        return
    yield "Gain", _gain(summary)
    if 0 < summary["recent"]["evaluated"] < summary["evaluated"] and summary["recent"]["gain"]:
        yield "Recently", _gain(summary["recent"])
    yield "Log loss", _beside(summary, "log_loss", ".4f", "the base rate")
    if summary["auc"] is not None:
        precision = f"average precision {summary['average_precision']:.3f}"
        if chance := summary.get("chance_precision"):
            precision += f" ({chance:.3f} by chance)"
        yield "AUC", f"{_ranged(summary, 'auc', '.3f')}, {precision}"
    if summary["positive_rate"] is not None:
        rate, score = _percent(summary["positive_rate"]), _percent(summary["mean_score"])
        yield "Positives", f"{rate}, for a mean score of {score}"
    yield "Accuracy", _beside(summary, "accuracy", ".2%", "the commonest class")
    if incumbent := summary["incumbent"]:
        yield from _incumbent_rows(incumbent, "Incumbent", "the")
        recent = summary["recent"]["incumbent"]
        if recent and recent["evaluated"] < incumbent["evaluated"]:
            yield from _incumbent_rows(recent, "Recently", "the last")


def quality_tables(summary: State) -> Iterator[list[str]]:
    """Thresholds and calibration, over the recent labels."""
    recent = summary.get("recent", {})
    if rows := recent.get("thresholds"):
        parts = ("flagged", "precision", "recall")
        cells = [[f"{row['threshold']:g}", *(_percent(row[p]) for p in parts)] for row in rows]
        title = f"Acting on the last {_labels(recent)}"
        yield _table(title, ["Threshold", *map(str.title, parts)], cells)
    if bins := recent.get("calibration"):
        parts = ("share", "predicted", "observed")
        shares = ([*map(bin.get, parts), *bin["observed_interval"]] for bin in bins)
        cells = [
            [f"{bin['low']:g} to {bin['high']:g}", *map(_percent, row)]
            for bin, row in zip(bins, shares, strict=True)
        ]
        header = ["Scores", "Events", "Predicted", "Observed", "95% from", "to"]
        yield _table(f"Calibration on the last {_labels(recent)}", header, cells)


def _incumbent_rows(incumbent: State, title: str, which: str) -> Iterator[tuple[str, str]]:
    losses = f"log loss {incumbent['log_loss']:.4f}, against our {incumbent['our_log_loss']:.4f}"
    yield title, f"{losses}, on {which} {incumbent['evaluated']:,} labels that both scored"
    yield "", _difference(incumbent, "difference", "+.4f") + " nats per label"
    if incumbent["auc"] is not None:
        yield "", f"AUC {incumbent['auc']:.3f}, against our {incumbent['our_auc']:.3f}"
        yield "", _difference(incumbent, "auc_difference", "+.3f") + " in AUC"


def _difference(incumbent: State, name: str, style: str) -> str:
    low, high = incumbent[f"{name}_interval"]
    verdict = "ours is better" if low > 0 else "ours is worse" if high < 0 else "no clear winner"
    return f"{verdict}: our lead is {_ranged(incumbent, name, style)}"


def _gain(figures: State) -> str:
    return f"{_ranged(figures, 'gain', '.1%')} over the base rate, on {_labels(figures)}"


def _labels(figures: State) -> str:
    positives = "" if figures["positives"] is None else f", {figures['positives']:,} positive"
    return f"{figures['evaluated']:,} labels{positives}"


def _beside(figures: State, name: str, style: str, baseline: str) -> str:
    return f"{figures[name]:{style}}, against {figures[f'baseline_{name}']:{style}} for {baseline}"


def _ranged(figures: State, name: str, style: str) -> str:
    low, high = figures[f"{name}_interval"]
    return f"{figures[name]:{style}} ({low:{style}} to {high:{style}})"


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _table(title: str, header: list[str], rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return [
        title,
        *("  ".join(map(str.rjust, row, widths, strict=True)) for row in [header, *rows]),
    ]
