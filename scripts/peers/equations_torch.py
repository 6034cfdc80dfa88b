"""Users' equations through torch.compile."""

from functools import partial

import torch

from peers.equations import Arrays, Problem, Step

NAME = "torch.compile"
taken = torch.from_dlpack


def wait(_: Arrays) -> None:
    torch.cuda.synchronize()


def variants(problem: Problem) -> list[Step]:
    return problem.compiled(partial(torch.compile, dynamic=False, fullgraph=True), torch.roll)
