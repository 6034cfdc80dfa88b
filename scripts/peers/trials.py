"""Sets up the peers of each model on the workloads of `halite bench`, and checks that they agree with halite."""

import importlib
import math
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import h5py
import numpy as np
from runner import ROOT, Runner, require

from peers.equations import PROBLEMS, Arrays, Problem, Step

LIBRARIES = {"cpu": ["numba", "devito"], "cuda": ["jax"]}
EQUATION_LIBRARIES = ["jax", "torch", "cuda"]
TIMED_STEPS = 20
# The peers take the sand's diffusivity for the initial sand fraction, and the mud's for the rest.
BASIN = """model = "sediment"
grid.spacing = 1
run.dt = 0.05
[sediment]
elevation = "0.5 + sin(x*y/1000)/2"
sand_fraction = "0.5 + sin(x + 2*y)/2"
sand_diffusivity = "0.5 + sin(x + 2*y)/2"
mud_diffusivity = "0.5 - sin(x + 2*y)/2"
"""
HEATED = """model = "heat"
grid.size = 1
heat.material = [{ conductivity = 1, source = 1 }]
heat.boundary = [{ temperature = 0 }]
"""
WAVELENGTH, SPACING, DELTA, BETA = 0.1569, 3.0, 8.9e-6, 7e-7
SPHERE = f"""model = "xray"
grid.spacing = {SPACING}
xray = {{ wavelength = {WAVELENGTH}, object = [{{ sphere.radius = 1, delta = {DELTA}, beta = {BETA} }}] }}
"""


@dataclass(frozen=True)
class Trial:
    workload: str
    peer: str
    rate: Callable[[], float]


def rate_of(updates: float, work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return updates / (time.perf_counter() - start)


def stepping(runner: Runner, model: str, workload: str, state: list[str]) -> Iterator[Trial]:
    """The peers start from the first frame of the last run, and must reach its second in two steps."""
    with h5py.File(runner.fields) as file:
        start, expected = [file[name][0] for name in state], file[state[0]][1]
    for library in LIBRARIES[runner.backend]:
        peer = importlib.import_module(f"peers.{model}_{library}").Peer(*start)
        peer.advance(2, peer.variants[0])
        require(abs(peer.values() - expected).max() < 1e-13, f"halite and {peer.name}")
        rate = partial(rate_of, expected.size * TIMED_STEPS, peer.advance, TIMED_STEPS)
        yield Trial(workload, peer.name, partial(rate, max(peer.variants, key=rate)))


def copolymer(runner: Runner) -> Iterator[Trial]:
    side = {"cpu": 256, "cuda": 512}[runner.backend]
    runner.run('model = "copolymer"', f"grid.shape={[side] * 3}", "run.steps=2", "output.fields=['psi']")
    return stepping(runner, "copolymer", f"{side}^3 f64", ["psi"])


def sediment(runner: Runner) -> Iterator[Trial]:
    side, state = {"cpu": 4096, "cuda": 8192}[runner.backend], ["elevation", "sand_fraction"]
    runner.run(BASIN, f"grid.shape={[side] * 2}", "run.steps=2", f"output.fields={state}")
    return stepping(runner, "sediment", f"{side}^2, fixed step", state)


def jacobi(runner: Runner) -> Iterator[Trial]:
    side, sweeps = 8192, f"run={{solver='jacobi', stop='none', max_iterations={TIMED_STEPS}}}"
    mean = runner.run(HEATED, f"grid.shape={[side] * 2}", sweeps, "output.fields=[]")["results"]["temperature_mean"]
    sweep = importlib.import_module("peers.heat_jax").prepare(side, TIMED_STEPS)
    require(math.isclose(float(sweep().sum()) / side**2, mean, rel_tol=1e-10), "halite and JAX")
    yield Trial(f"Jacobi {side}x{side}", "JAX", partial(rate_of, (side - 1) ** 2 * TIMED_STEPS, sweep))


def multigrid(runner: Runner) -> Iterator[Trial]:
    peer, source = runner.folder / "heat_hypre", ROOT / "scripts/peers/heat_hypre.c"
    subprocess.run(["mpicc", "-O2", "-I/usr/include/hypre", source, "-lHYPRE", "-lm", "-o", peer], check=True)

    def rate(body: str, shape: list[int], expected: float) -> float:
        launch = ["mpirun", "--use-hwthread-cpus", "-n", str(len(os.sched_getaffinity(0))), str(peer), body]
        unknowns, largest, _, *seconds = map(float, subprocess.check_output([*launch, *map(str, shape)]).split())
        require(math.isclose(largest, expected, rel_tol=1e-6), "halite and hypre")
        return unknowns / statistics.median(seconds)

    fin = runner.call("example", "fin")
    bodies = [("multigrid 128^3", "cube", HEATED, [128] * 3), ("multigrid, fin 2000x800", "fin", fin, [2000, 800])]
    for workload, body, case, shape in bodies:
        largest = runner.run(case, f"grid.shape={shape}", "output.fields=[]")["results"]["temperature_max"]
        yield Trial(workload, "hypre", partial(rate, body, shape, largest))


def heat(runner: Runner) -> Iterator[Trial]:
    return {"cpu": multigrid, "cuda": jacobi}[runner.backend](runner)


def xray(runner: Runner) -> Iterator[Trial]:
    library, sides, slices = {"cpu": ("fftw", [2048, 1001], 12), "cuda": ("cufft", [4096, 2001], 200)}[runner.backend]
    peer, k = importlib.import_module(f"peers.xray_{library}"), 2 * math.pi / WAVELENGTH

    def borders(count: int) -> Any:
        return (np.arange(count + 1) - count / 2) * SPACING

    for side in sides:
        radius, q = side * SPACING / 3 + 0.1, 2 * np.pi * np.fft.fftfreq(side, SPACING)
        x = (np.arange(side) + 0.5 - side / 2) * SPACING
        march = peer.prepare(x, np.exp(-0.5j * SPACING * q**2 / k), radius, -k * complex(BETA, DELTA))
        keys = [f"grid.shape={[side, side, 5]}", f"xray.object.0.sphere.radius={radius}", "xray.splitting=lie"]
        runner.run(SPHERE, *keys, "output.fields=['exit_field']")
        wave = march(borders(5))
        with h5py.File(runner.fields) as file:
            error = abs(file["exit_field"][:] - (wave.get() if hasattr(wave, "get") else wave)).max()
        require(error < 1e-10, f"halite and {peer.NAME}")
        yield Trial(f"{side}^2 f64", peer.NAME, partial(rate_of, side**2 * slices, march, borders(slices)))


def gas(runner: Runner) -> Iterator[Trial]:
    if runner.backend == "cpu":
        keys = ["grid.shape=[128, 128]", "run.solver=source", "gas={delta=10, speeds=32, angles=128}"]
        results = runner.run('model = "gas"', *keys, "output.fields=[]")["results"]
        peer, sweeps = importlib.import_module("peers.gas_numba").Peer(128, 32, 128, 10.0), results["iterations"][0]
        require(math.isclose(peer.flow_rate(sweeps), results["flow_rate"][0], rel_tol=1e-10), "halite and Numba")
        yield Trial(
            "129^2 nodes, 32 speeds, source", "Numba", partial(rate_of, sweeps * peer.updates, peer.flow_rate, sweeps)
        )


def equation_on_gpu(runner: Runner, problem: Problem) -> Iterator[Trial]:
    """Each variant of each peer must give halite's spread of u after a few steps. Arrays last for one timing."""
    cupy, steps = importlib.import_module("cupy"), 3
    expected = runner.run(problem.case(), f"run.steps={steps}", "output.fields=['u_std']")["results"]["u_std"]

    def rate(peer: Any, step: Step) -> float:
        def advance(state: Arrays, count: int) -> Arrays:
            for _ in range(count):
                state = step(state)
            peer.wait(state)
            return state

        state = advance({name: peer.taken(array) for name, array in problem.start(cupy).items()}, steps)
        require(math.isclose(cupy.from_dlpack(state["u"]).std(), expected, rel_tol=1e-11), f"halite and {peer.NAME}")
        return rate_of(math.prod(problem.shape) * TIMED_STEPS, advance, state, TIMED_STEPS)

    for library in EQUATION_LIBRARIES:
        peer = importlib.import_module(f"peers.equations_{library}")
        best = max(peer.variants(problem), key=partial(rate, peer))
        yield Trial(f"{problem.name}, {problem.shape[0]}^{problem.dimensions}", peer.NAME, partial(rate, peer, best))


def equation_on_cpu(runner: Runner, problem: Problem) -> Iterator[Trial]:
    """Each peer must give halite's spread of u after a few steps. Devito rounds its weights to nine digits."""
    problem, steps = replace(problem, cells=(2048, 256)), 3
    expected = runner.run(problem.case(), f"run.steps={steps}", "output.fields=['u_std']")["results"]["u_std"]
    for library in ["devito", "pde"] if problem.scheme == "euler" else ["devito"]:
        peer = importlib.import_module(f"peers.equations_{library}").Peer(problem, problem.start(np))
        peer.advance(steps, peer.variants[0])
        require(math.isclose(peer.values().std(), expected, rel_tol=1e-8), f"halite and {peer.name}")
        rate = partial(rate_of, math.prod(problem.shape) * TIMED_STEPS, peer.advance, TIMED_STEPS)
        name = f"{problem.name}, {problem.shape[0]}^{problem.dimensions}"
        yield Trial(name, peer.name, partial(rate, max(peer.variants, key=rate)))


def equations(runner: Runner) -> Iterator[Trial]:
    for problem in PROBLEMS:
        yield from {"cpu": equation_on_cpu, "cuda": equation_on_gpu}[runner.backend](runner, problem)


TRIALS = {"copolymer": copolymer, "sediment": sediment, "heat": heat, "xray": xray, "gas": gas, "equations": equations}
