#!/usr/bin/env python3
"""Prints the workloads of `halite bench` beside their peers and the machine's ceilings, as a Markdown table.

A peer must first agree with halite. It is timed before and after halite, and the median counts.
Needs numpy and h5py; for `cuda`, jax, torch and cupy; for `cpu`, numba, devito, py-pde, pyfftw, mpicc and hypre.
"""

import json
import statistics
from typing import Any

from peers.trials import TRIALS, Trial
from runner import Runner, parser, print_head, print_row, scratch

GROUPS = ["copolymer", "halo", "sediment", "heat", "xray", "gas", "equations"]
PEER_REPEATS = 2


def rate_text(rate: float, name: str) -> str:
    return f"{rate / 1e6:.3g}e6" if "multigrid" in name else f"{rate / 1e9:.4g}"


def compare(runner: Runner, group: str, options: list[str]) -> Any:
    trials: list[Trial] = list(TRIALS[group](runner)) if group in TRIALS else []
    before = [[trial.rate() for _ in range(PEER_REPEATS)] for trial in trials]
    findings = json.loads(runner.call("bench", group, "--backend", runner.backend, "--json", "-q", *options))
    rates = [
        statistics.median(rates + [trial.rate() for _ in range(PEER_REPEATS)])
        for trial, rates in zip(trials, before, strict=True)
    ]
    for row in findings["workloads"]:
        name, own = row["name"], row["updates_per_second"]
        rivals = [(rate, trial.peer) for trial, rate in zip(trials, rates, strict=True) if trial.workload == name]
        print_row(
            f"{group}, {name}",
            rate_text(own, name),
            f"{row['spread']:.0%}",
            "; ".join(f"{peer} {rate_text(rate, name)}" for rate, peer in rivals),
            f"{own / max(rivals)[0]:.2f}" if rivals else "",
            f"{row['share']:.0%} of {row['ceiling']}",
            f"{row['memory_bytes'] / 1e9:.2f}",
        )
    return findings


def main() -> None:
    command_line = parser(__doc__)
    command_line.add_argument("backend", choices=["cpu", "cuda"])
    command_line.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    command_line.add_argument("--repeats", default="3", help="halite's timed runs of each workload")
    arguments = command_line.parse_args()
    print_head("Workload", "halite", "Spread", "Peers", "Ratio", "Of the ceiling", "Memory, GB")
    with scratch(arguments.program, arguments.backend) as runner:
        findings = [compare(runner, group, ["--repeats", arguments.repeats]) for group in arguments.only]
    print(f"\n{findings[0]['machine']}")
    for name in findings[0]["ceilings"]:
        print(f"{name}: {statistics.median(each['ceilings'][name] for each in findings):.0f}")


if __name__ == "__main__":
    main()
