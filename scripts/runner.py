"""Starts halite as a user would, for the scripts beside this file."""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


def parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--program", default=str(ROOT / "target/release/halite"))
    return parser


def require(holds: bool, what: str) -> None:
    if not holds:
        raise SystemExit(f"{what} disagree")


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_head(*names: str) -> None:
    print_row(*names)
    print("|---" * len(names) + "|")


@dataclass(frozen=True)
class Runner:
    program: str
    backend: str
    folder: Path
    launcher: tuple[str, ...] = ()

    @property
    def fields(self) -> Path:
        return self.folder / "run/fields.h5"

    def call(self, *words: object) -> str:
        line = [*self.launcher, self.program, *map(str, words)]
        return subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True, cwd=self.folder).stdout

    def run(self, case: str, *keys: str, options: tuple[str, ...] = ()) -> Any:
        """Runs the text of a case with overrides, into `run/`, and gives the summary."""
        (self.folder / "case.toml").write_text(case)
        words = ["-qq", "--out", "run", "--overwrite", "--checkpoint-every", "never", "--backend", self.backend]
        self.call("run", "case.toml", *words, *options, *(f"--set={key}" for key in keys))
        return self.summary()

    def summary(self) -> Any:
        return json.loads((self.folder / "run/summary.json").read_text())


@contextmanager
def scratch(program: str, backend: str = "auto") -> Iterator[Runner]:
    with tempfile.TemporaryDirectory() as folder:
        yield Runner(str(Path(program).resolve()) if "/" in program else program, backend, Path(folder))
