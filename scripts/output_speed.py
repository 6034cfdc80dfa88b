#!/usr/bin/env python3
"""Times the writing of frames beside a plain sequential write of as many bytes, in TMPDIR.

Both include the wait until the bytes are on the disk. The run's steps overlap its middle frame.
"""

import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from runner import parser

FRAMES = 3
BLOCK_BYTES = 64 << 20


def plain_rate(folder: Path, size: int) -> float:
    block, path = os.urandom(BLOCK_BYTES), folder / "plain"
    start = time.perf_counter()
    with path.open("wb", buffering=0) as file:
        written = sum(file.write(block) for _ in range(0, size, BLOCK_BYTES))
        os.fsync(file.fileno())
    seconds = time.perf_counter() - start
    path.unlink()
    return written / seconds


def halite_rate(program: str, folder: Path, side: int, steps: int, ranks: int) -> float:
    case, out = folder / "frames.toml", folder / "out"
    case.write_text(
        f'model = "copolymer"\nprecision = "f32"\ngrid.shape = {[side] * 3}\n'
        f"run.steps = {(FRAMES - 1) * steps}\noutput.every = {steps}\n"
    )
    launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", str(ranks)] if ranks > 1 else []
    command = [*launcher, program, "run", str(case), "--out", str(out), "--checkpoint-every", "never", "-q"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    seconds = json.loads((out / "summary.json").read_text())["performance"]
    size = (out / "fields.h5").stat().st_size
    shutil.rmtree(out)
    parts = (f"{part} {seconds[f'{part}_seconds']:.1f} s" for part in ("setup", "solve", "output", "total"))
    print(f"  {size / 1e9:.1f} GB; {', '.join(parts)}")
    return float(size / seconds["output_seconds"])


def main() -> None:
    command_line = parser(__doc__)
    command_line.add_argument("--side", type=int, default=1024, help="cells along each axis")
    command_line.add_argument("--steps", type=int, default=600, help="between frames")
    command_line.add_argument("--ranks", type=int, nargs="+", default=[1, 4])
    arguments = command_line.parse_args()
    with tempfile.TemporaryDirectory() as name:
        for ranks in arguments.ranks:
            plain = plain_rate(Path(name), FRAMES * 4 * arguments.side**3)
            frames = halite_rate(arguments.program, Path(name), arguments.side, arguments.steps, ranks)
            print(f"{ranks} ranks: frames {frames / 1e9:.2f} GB/s, plain {plain / 1e9:.2f} GB/s, {frames / plain:.0%}")


if __name__ == "__main__":
    main()
