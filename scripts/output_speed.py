#!/usr/bin/env python3
"""Times the writing of frames beside a plain sequential write of as many bytes, in TMPDIR.

Both include the wait until the bytes are on the disk. The run's steps wait for each frame, so that it can be timed.
"""

import argparse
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


def halite_rate(arguments: argparse.Namespace, folder: Path, ranks: int) -> float:
    """Of the frames and any checkpoints, as they are before compression."""
    side, steps = arguments.side, arguments.steps
    case, out = folder / "frames.toml", folder / "out"
    case.write_text(
        f'model = "copolymer"\nprecision = "f32"\ngrid.shape = {[side] * 3}\n'
        f"run.steps = {(FRAMES - 1) * steps}\noutput.every = {steps}\noutput.compression = {arguments.compression}\n"
    )
    launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", str(ranks)] if ranks > 1 else []
    command = [*launcher, arguments.program, "run", str(case), "--out", str(out), "-q"]
    command += ["--checkpoint-every", f"{steps}steps" if arguments.checkpoints else "never"]
    command += ["--split", f"{ranks}x1x1"] if arguments.along_x else []
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | {"HALITE_BACKGROUND": "never"})
    seconds = json.loads((out / "summary.json").read_text())["performance"]
    size = (out / "fields.h5").stat().st_size
    shutil.rmtree(out)
    parts = (f"{part} {seconds[f'{part}_seconds']:.1f} s" for part in ("setup", "solve", "output", "total"))
    print(f"  {size / 1e9:.1f} GB; {', '.join(parts)}")
    copies = 2 * FRAMES - 1 if arguments.checkpoints else FRAMES
    return float(copies * 4 * side**3 / seconds["output_seconds"])


def main() -> None:
    command_line = parser(__doc__)
    command_line.add_argument("--side", type=int, default=1024, help="cells along each axis")
    command_line.add_argument("--steps", type=int, default=600, help="between frames")
    command_line.add_argument("--ranks", type=int, nargs="+", default=[1, 4])
    command_line.add_argument("--along-x", action="store_true", help="split the rows among the ranks")
    command_line.add_argument("--compression", type=int, default=0, help="the deflate level")
    command_line.add_argument("--checkpoints", action="store_true", help="write one with each frame but the first")
    arguments = command_line.parse_args()
    with tempfile.TemporaryDirectory() as name:
        for ranks in arguments.ranks:
            plain = plain_rate(Path(name), FRAMES * 4 * arguments.side**3)
            frames = halite_rate(arguments, Path(name), ranks)
            print(f"{ranks} ranks: frames {frames / 1e9:.2f} GB/s, plain {plain / 1e9:.2f} GB/s, {frames / plain:.0%}")


if __name__ == "__main__":
    main()
