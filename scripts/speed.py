#!/usr/bin/env python3
"""Times halite beside a peer, in 1e9 cell updates per second.

Each figure is the median of three runs of `halite run` that store no fields. Before any timing, the
peer and halite must agree on two steps, and a GPU workload must give the CPU backend's checksum.
Needs numpy and h5py, and numba for `cpu` or jax for `cuda`.
"""

import argparse
import importlib
import json
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py

REPEATS = 3
SHEAR = ("--set", "copolymer.shear_rate=0.0005")
F32 = ("--set", "precision=f32")


FIXED = ("--set", "run.dt=0.05")
# The peers take the sand's diffusivity for the initial sand fraction, and the mud's for the rest.
BASIN = """grid.spacing = 1
[sediment]
elevation = "0.5 + sin(x*y/1000)/2"
sand_fraction = "0.5 + sin(x + 2*y)/2"
sand_diffusivity = "0.5 + sin(x + 2*y)/2"
mud_diffusivity = "0.5 - sin(x + 2*y)/2"
"""


@dataclass(frozen=True)
class Model:
    name: str
    dimensions: int
    keys: str
    state: list[str]


@dataclass(frozen=True)
class Workload:
    name: str
    side: int
    steps: int
    options: tuple[str, ...] = ()


MODELS = [Model("copolymer", 3, "", ["psi"]), Model("sediment", 2, BASIN, ["elevation", "sand_fraction"])]
# The peer runs the first workload of each list.
WORKLOADS = {
    ("copolymer", "cpu"): [
        Workload("256^3 f64", 256, 200),
        Workload("256^3 f64, sheared", 256, 200, SHEAR),
        Workload("256^3 f32", 256, 400, F32),
    ],
    ("copolymer", "cuda"): [
        Workload("512^3 f64", 512, 1500),
        Workload("512^3 f64, z halos to itself", 512, 1500, ("--self-exchange", "z")),
        Workload("512^3 f64, sheared", 512, 1500, SHEAR),
        Workload("512^3 f32", 512, 3000, F32),
        Workload("128^3 f64", 128, 80_000),
    ],
    ("sediment", "cpu"): [
        Workload("4096^2, fixed step", 4096, 80, FIXED),
        Workload("4096^2, automatic step", 4096, 50),
    ],
    ("sediment", "cuda"): [
        Workload("8192^2, fixed step", 8192, 1000, FIXED),
        Workload("8192^2, automatic step", 8192, 1000),
        Workload("1000^2, fixed step", 1000, 70_000, FIXED),
        Workload("1000^2, automatic step", 1000, 50_000),
    ],
}
PEERS = {"cpu": "numba", "cuda": "jax"}


@dataclass(frozen=True)
class Bench:
    program: str
    model: Model
    backend: str
    folder: Path

    def run(self, workload: Workload, steps: int, backend: str, fields: str = "[]") -> Any:
        case = self.folder / "speed.toml"
        case.write_text(
            f'model = "{self.model.name}"\ngrid.shape = {[workload.side] * self.model.dimensions}\n'
            f"run.steps = {steps}\noutput.fields = {fields}\n{self.model.keys}"
        )
        command = [self.program, "run", str(case), "--backend", backend, "--out", str(self.folder), "--overwrite", "-q"]
        command += ["--checkpoint-every", "never", *workload.options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return json.loads((self.folder / "summary.json").read_text())

    def time_halite(self, workload: Workload) -> list[float]:
        if len({self.run(workload, 6, backend)["results"]["checksum"] for backend in {"cpu", self.backend}}) > 1:
            raise SystemExit(f"{workload.name}: the backends disagree")
        runs = [self.run(workload, workload.steps, self.backend) for _ in range(REPEATS)]
        return [run["performance"]["updates_per_second"] for run in runs]

    def time_peer(self, workload: Workload) -> tuple[str, list[float]]:
        self.run(workload, 2, self.backend, fields=str(self.model.state))
        module = importlib.import_module(f"peers.{self.model.name}_{PEERS[self.backend]}")
        with h5py.File(self.folder / "fields.h5") as file:
            peer = module.Peer(*(file[name][0] for name in self.model.state))
            peer.advance(2, peer.variants[0])
            if not abs(peer.values() - file[self.model.state[0]][1]).max() < 1e-13:
                raise SystemExit(f"{workload.name}: halite and {peer.name} disagree")

        def rate(variant: int, steps: int = 20) -> float:
            start = time.perf_counter()
            peer.advance(steps, variant)
            return float(workload.side**self.model.dimensions * steps / (time.perf_counter() - start))

        fastest = max(peer.variants, key=rate)
        return peer.name, [rate(fastest) for _ in range(REPEATS)]


def show(name: str, rates: list[float], peer_rate: float) -> None:
    low, median, high = (rate / 1e9 for rate in (min(rates), statistics.median(rates), max(rates)))
    print(f"{name:44} {median:7.2f}  ({low:.2f} to {high:.2f})  {median * 1e9 / peer_rate:5.2f} x the peer", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", choices=list(PEERS))
    parser.add_argument("--model", choices=[model.name for model in MODELS], help="the default is all")
    parser.add_argument("--program", default=str(Path(__file__).parent.parent / "target/release/halite"))
    arguments = parser.parse_args()
    for model in MODELS:
        if arguments.model in (None, model.name):
            print(model.name)
            compare(arguments.program, model, arguments.backend)


def compare(program: str, model: Model, backend: str) -> None:
    workloads = WORKLOADS[model.name, backend]
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(program, model, backend, Path(folder))
        peer_name, peer_rates = bench.time_peer(workloads[0])
        peer_rate = statistics.median(peer_rates)
        show(f"{peer_name}, {workloads[0].name}", peer_rates, peer_rate)
        for workload in workloads:
            show(f"halite, {workload.name}", bench.time_halite(workload), peer_rate)


if __name__ == "__main__":
    main()
