#!/usr/bin/env python3
"""Holds the copolymer's noise to the linear theory, in runs that are too long for the tests.

Each run is stopped midway and resumed. It takes half a minute on a GPU. Needs numpy and h5py.
"""

import shlex
from dataclasses import replace
from typing import TypeAlias

import h5py
import numpy as np
from numpy.typing import NDArray
from runner import Runner, parser, print_head, print_row, scratch

D, B = 0.5, 0.01
Floats: TypeAlias = NDArray[np.float64]


def melt(runner: Runner, shape: list[int], steps: int, *keys: str) -> h5py.File:
    case = f"model = 'copolymer'\ngrid.shape = {shape}\ncopolymer.initial = 0"
    (runner.folder / "case.toml").write_text(case)
    words = ["run", "case.toml", "-qq", "--out", "run", "--backend", runner.backend, *(f"--set={key}" for key in keys)]
    runner.call(*words, f"--set=run.steps={steps // 2 + 1}", "--overwrite")
    runner.call(*words, f"--set=run.steps={steps}", "--resume")
    return h5py.File(runner.fields)


def report(name: str, found: float, expected: float, tolerance: float) -> bool:
    print_row(name, f"{found:.5g}", f"{expected:.5g}", f"{tolerance:.2g}")
    return abs(found - expected) <= tolerance


def wavenumbers(side: int, dimensions: int) -> list[Floats]:
    """Along x, y and any z, on arrays that run z, y, x."""
    return list(np.meshgrid(*[2 * np.pi * np.fft.fftfreq(side)] * dimensions, indexing="ij"))[::-1]


def eigenvalue(k: list[Floats]) -> Floats:
    if len(k) == 2:
        x, y = np.cos(k)
        return np.asarray(1 - (x + y + x * y) / 3)
    x, y, z = np.cos(k)
    return np.asarray(1 - (3 * (x + y + z) + 3 * (x * y + y * z + x * z) + 2 * x * y * z) / 20)


def relaxation(k: list[Floats], tau: float) -> Floats:
    """What a mode's power loses in a step, for f = 0.5."""
    q = eigenvalue(k)
    return 1 - (1 + q * (tau - D * q) - B) ** 2


def settled_power(k: list[Floats], tau: float, noise: float) -> Floats:
    return np.asarray(noise**2 * (2 - 2 * np.cos(k)).sum(axis=0) / relaxation(k, tau))


def fluctuations(runner: Runner) -> list[bool]:
    side, tau, noise, frames, settling = 32, 0.05, 0.002, 1000, 10
    keys = [f"copolymer.tau={tau}", "copolymer.f=0.5", f"copolymer.noise={noise}", "output.fields=['psi']"]
    with melt(runner, [side] * 3, 200 * (frames + settling), *keys, "output.every=200") as file:
        psi = file["psi"][-frames:]
    modes = np.fft.fftn(psi, axes=(1, 2, 3), norm="ortho")
    k = wavenumbers(side, 3)
    power, expected = (abs(modes) ** 2).mean(axis=0), settled_power(k, tau, noise)
    shells = np.floor(np.linalg.norm(k, axis=0) * side / (2 * np.pi) + 0.5)
    ratios = [(power[shells == shell] / expected[shells == shell]).mean() for shell in range(2, side // 2 + 1)]
    # No two of these modes are conjugates.
    sample = modes[:, :8, :8, 1:9].reshape(frames, -1)
    sample = sample / np.linalg.norm(sample, axis=0)
    correlations = abs(sample.conj().T @ sample)[np.triu_indices(sample.shape[1], 1)]
    chance = frames**-0.5
    return [
        report("Power over the theory's, worst shell", max(ratios, key=lambda ratio: abs(ratio - 1)), 1, 0.02),
        report("Kurtosis", (psi**4).mean() / (psi**2).mean() ** 2, 3, 0.02),
        report("Correlation between modes, rms", np.sqrt((correlations**2).mean()), chance, 0.05 * chance),
    ]


def strong_noise(runner: Runner) -> list[bool]:
    """The expected value is that of normal deviates on the faces."""
    keys = ["copolymer.tau=0.15", "copolymer.noise=0.08", "output.fields=['psi_std']", "output.series_every=100"]
    with melt(runner, [64, 64], 200_000, *keys) as file:
        return [report("Mean psi_std under strong noise", file["psi_std"][20:].mean(), 0.2185, 0.001)]


def moduli(runner: Runner) -> list[bool]:
    side, tau, noise, period = 128, 0.11, 0.001, 320
    keys = [f"copolymer.tau={tau}", "copolymer.f=0.5", f"copolymer.noise={noise}"]
    found = 0j
    # Opposite strains under the same noise cancel most of its stress.
    for amplitude in [0.04, -0.04]:
        flow = f"copolymer.oscillation={{ amplitude = {amplitude}, period = {period} }}"
        fields = "output.fields=['storage_modulus', 'loss_modulus']"
        with melt(runner, [side] * 2, 400 * period, *keys, flow, fields) as file:
            found += complex(file["storage_modulus"][5:].mean(), file["loss_modulus"][5:].mean()) / 2

    kx, ky = (axis.ravel()[1:] for axis in wavenumbers(side, 2))
    step, frequency = 1e-5, 2j * np.pi / period
    above, below = [kx, ky + step], [kx, ky - step]
    q_slope = (eigenvalue(above) - eigenvalue(below)) / (2 * step)
    power_slope = (settled_power(above, tau, noise) - settled_power(below, tau, noise)) / (2 * step)
    stress = -np.sin(kx) * q_slope * (D - B / eigenvalue([kx, ky]) ** 2) / 2
    advected = (8 * np.sin(kx) - np.sin(2 * kx)) / 6 * power_slope
    expected = (stress * advected * frequency / (frequency + relaxation([kx, ky], tau))).sum() / side**2
    return [
        report("Storage modulus", found.real, expected.real, 0.1 * expected.real),
        report("Loss modulus", found.imag, expected.imag, 0.1 * expected.imag),
    ]


def main() -> None:
    command_line = parser(__doc__)
    command_line.add_argument("--backend", default="auto")
    command_line.add_argument("--launcher", default="", help="such as 'mpirun -n 4'")
    arguments = command_line.parse_args()
    print_head("Value", "Found", "Expected", "Tolerance")
    with scratch(arguments.program, arguments.backend) as alone:
        runner = replace(alone, launcher=tuple(shlex.split(arguments.launcher)))
        held = fluctuations(runner) + strong_noise(runner) + moduli(runner)
    if not all(held):
        raise SystemExit("some values are beyond their tolerance")


if __name__ == "__main__":
    main()
