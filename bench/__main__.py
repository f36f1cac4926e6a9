"""Time gpukde beside its peers: `python -m bench [--list] [pattern ...]`."""

import argparse
import fnmatch
import importlib
import math
import os
import pkgutil

from . import cases
from .harness import CASES, Contest, duration, measure

COLUMNS = (
    "Case",
    "gpukde",
    "Error",
    "Peer",
    "Its time",
    "Its error",
    "Ratio",
    "Target",
    "Read once",
)


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells + ("",) * (len(COLUMNS) - len(cells))) + " |", flush=True)


def run(name: str, contest: Contest) -> None:
    times, results = measure([contest.ours, *contest.peers.values()])
    errors = [math.nan if contest.error is None else contest.error(found) for found in results]
    errors = ["" if math.isnan(error) else f"{error:.0e}" for error in errors]
    seconds, error = times[0], errors[0]
    peers = sorted(zip(times[1:], errors[1:], contest.peers, strict=True))
    ours = (name, duration(seconds) + (f", {contest.note()}" if contest.note else ""), error)
    last = ["", "" if contest.data is None else duration(measure([contest.data.max])[0][0])]
    if peers and contest.target:
        last[0] = f"{contest.target:.3g}x" + " (missed)" * (peers[0][0] / seconds < contest.target)
    for its_seconds, its_error, peer in peers:
        print_row(
            *ours, peer, duration(its_seconds), its_error, f"{its_seconds / seconds:.3g}x", *last
        )
        ours, last = ("",) * 3, []
    if not peers:
        print_row(*ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", default=["*"], help="names of cases; * matches anything"
    )
    parser.add_argument("--list", action="store_true", help="only name the cases")
    arguments = parser.parse_args()
    os.environ.setdefault("GPUKDE_BACKEND", "cpu")
    for module in pkgutil.iter_modules(cases.__path__):
        importlib.import_module(f"{cases.__name__}.{module.name}")
    names = [
        name for pattern in arguments.patterns for name in sorted(fnmatch.filter(CASES, pattern))
    ]
    if not names:
        parser.error("no case matches; --list names them")
    if arguments.list:
        print("\n".join(names))
        return
    print_row(*COLUMNS)
    print_row(*["---"] * len(COLUMNS))
    for name in names:
        run(name, CASES[name]())


main()
