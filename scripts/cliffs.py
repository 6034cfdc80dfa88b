#!/usr/bin/env python3
"""Times each model with odd sizes, options, and ten times the cells, against its plain workload.

Each figure is from one `halite run` that stores no fields. Its set-up includes compiling any uncached kernels.
"""

import math
from dataclasses import dataclass
from subprocess import CalledProcessError

from peers.trials import BASIN, HEATED, SPHERE
from runner import Runner, parser, print_head, print_row, scratch


@dataclass(frozen=True)
class Variant:
    name: str
    keys: tuple[str, ...] = ()
    shape: tuple[int, ...] = ()


@dataclass(frozen=True)
class Family:
    """The plain workload on a GPU, the key that sets its length, and a length that takes about half a second."""

    case: str
    plain: Variant
    length: tuple[str, int] | None
    variants: list[Variant]


def keys(name: str, *keys: str) -> Variant:
    return Variant(name, keys)


def sized(*shape: int) -> Variant:
    return Variant("x".join(map(str, shape)), (), shape)


SEA = (
    "sediment.marine_sand_diffusivity=0.2",
    "sediment.marine_mud_diffusivity=0.4",
    "sediment.sea_level='0.5 + t/1e3'",
)
RIVER = ("sediment.influx=[{side='west', sand=0.01}]", "sediment.fixed_sides=['east']")
HOLES = "sediment.elevation='0.5 + sin(x*y/1000)/2 + 0*sqrt(0.8 - sin(x/90)*sin(y/70))'"
BASE = "{conductivity=1, source=1}"
INLAY = f"heat.material=[{BASE}, {{conductivity=100, sphere={{radius=0.3}}}}]"
CAVITY = f"heat.material=[{BASE}, {{void=true, sphere={{radius=0.3}}}}]"
GRADED = "heat.material.0.conductivity='1 + x + sin(9*y)/2'"
FAMILIES = {
    "copolymer": Family(
        'model = "copolymer"',
        sized(512, 512, 512),
        ("run.steps", 500),
        [
            sized(509, 487, 521),
            sized(1104, 1104, 1104),
            keys("from a formula", "copolymer.initial='sin(x/3)*cos(y/4)*sin(z/5)/2'"),
            keys("walls", "copolymer.walls={x=[0.1, 0], y=[0, 0.2], z=[0.1, 0.1]}"),
            keys("noise", "copolymer.noise=0.01"),
            keys("electric field", "copolymer.electric_strength=0.01", "copolymer.electric_axis=z"),
        ],
    ),
    "sediment": Family(
        BASIN,
        sized(8192, 8192),
        ("run.steps", 1200),
        [
            sized(8191, 4099),
            sized(25904, 25904),
            keys("inactive cells", HOLES),
            keys("a river and a fixed side", *RIVER),
            keys("sea level", *SEA),
            keys("a field of subsidence", "sediment.subsidence='x/1e9'"),
            keys("strata", "run={dt=0.05, end_time=15}", "sediment.layers=4"),
            keys("classic", "run.scheme=classic", "run.dt=0.005"),
        ],
    ),
    "jacobi": Family(
        HEATED + 'run = { solver = "jacobi", stop = "none" }',
        sized(8192, 8192),
        ("run.max_iterations", 6000),
        [
            sized(8191, 4099),
            sized(25904, 25904),
            keys("two materials", INLAY),
            keys("a cavity", CAVITY),
            keys("a field of conductivity", GRADED),
            keys("stop by the change", "run.stop=max_change", "run.tolerance=1e-14"),
            keys("stop by the residual", "run.stop=residual"),
        ],
    ),
    "multigrid": Family(
        HEATED,
        sized(256, 256, 256),
        None,
        [
            sized(251, 243, 263),
            sized(552, 552, 552),
            keys("two materials", INLAY),
            keys("a cavity", CAVITY),
            keys("a field of conductivity", GRADED),
        ],
    ),
    "gas": Family(
        'model = "gas"\nrun.solver = "source"\ngas = { delta = 20, speeds = 128, angles = 128 }',
        sized(256, 256),
        None,
        [
            sized(251, 263),
            sized(810, 810),
            keys("accommodation 0.5", "gas.accommodation=0.5"),
            keys("Shakhov", "gas.collision=shakhov"),
        ],
    ),
    "xray": Family(
        SPHERE.replace("radius = 1", "radius = 4096.1"),
        sized(4096, 4096, 1000),
        None,
        [sized(4093, 2051, 1000), sized(12960, 12960, 100), keys("an absorber", "xray.absorber.width=300")],
    ),
}


def measure(runner: Runner, family: Family, variant: Variant, shrink: int) -> tuple[float, float]:
    """Gives the rate, and the seconds to the first step."""
    shape = variant.shape or family.plain.shape
    keys = [f"grid.shape={[side // shrink for side in shape]}", "output.fields=[]"]
    if family.length:
        key, count = family.length
        # A few steps would be outweighed by the checks at a run's start and end.
        steps = max(count // 3, count * math.prod(family.plain.shape) // math.prod(shape))
        keys.append(f"{key}={max(8, steps // shrink)}")
    try:
        runner.run(family.case, *keys, *variant.keys)
    except CalledProcessError as failure:
        # Sweeps with a stopping rule are cut short on purpose.
        if failure.returncode != 1 or runner.summary()["status"] != "unconverged":
            raise
    performance = runner.summary()["performance"]
    return performance["updates_per_second"], performance["setup_seconds"]


def main() -> None:
    command_line = parser(__doc__)
    command_line.add_argument("backend", choices=["cpu", "cuda"])
    command_line.add_argument("--only", nargs="+", choices=list(FAMILIES), default=list(FAMILIES))
    command_line.add_argument("--shrink", type=int, default=1, help="divides sides and steps; 4 suits a laptop")
    arguments = command_line.parse_args()
    print_head("Workload", "1e9 updates/s", "Of the plain rate", "Set-up, s")
    with scratch(arguments.program, arguments.backend) as runner:
        for name in arguments.only:
            family, plain_rate = FAMILIES[name], None
            for variant in [family.plain, *family.variants]:
                rate, setup = measure(runner, family, variant, arguments.shrink)
                plain_rate = plain_rate or rate
                print_row(f"{name}, {variant.name}", f"{rate / 1e9:.4g}", f"{rate / plain_rate:.0%}", f"{setup:.2f}")


if __name__ == "__main__":
    main()
