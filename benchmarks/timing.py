"""Timing us and a peer in turns, and printing the ratios."""

import time


def best_seconds(*runs, repeats=5):
    """The shortest time of each run. They take turns, so that a busy moment hits them alike."""
    best = [float("inf")] * len(runs)
    for _ in range(repeats):
        for i, run in enumerate(runs):
            start = time.perf_counter()
            run()
            best[i] = min(best[i], time.perf_counter() - start)
    return best


def print_header(*titles):
    print(f"\n| {' | '.join(titles)} |\n|{'---|' * len(titles)}", flush=True)


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_ratio(case, peer, ours, theirs, events):
    micros = [f"{seconds / events * 1e6:.2f}" for seconds in (ours, theirs)]
    print_row(case, peer, *micros, f"{theirs / ours:.1f}x")
