"""The Fresnel march with pyFFTW's 2D transforms and two Numba loops, on all cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numba
import numpy as np
import pyfftw

NAME = "pyFFTW"
THREADS = len(os.sched_getaffinity(0))


@numba.njit(nogil=True, fastmath=True)
def propagate(wave: Any, transfer: Any, thread: int) -> None:
    for row in range(thread, len(transfer), THREADS):
        for column in range(len(transfer)):
            wave[row, column] *= transfer[row] * transfer[column]


@numba.njit(nogil=True, fastmath=True)
def refract(wave: Any, squares: Any, radius: float, index: complex, low: float, high: float, thread: int) -> None:
    for row in range(thread, len(squares), THREADS):
        for column in range(len(squares)):
            room = radius * radius - squares[row] - squares[column]
            half = np.sqrt(max(room, 0.0))
            path = min(high, half) - max(low, -half)
            if path > 0:
                wave[row, column] *= np.exp(index * path)


def prepare(x: Any, transfer: Any, radius: float, index: complex) -> Callable[[Any], Any]:
    """Gives a function that marches a plane wave through slices with the given borders."""
    side, pool = len(x), ThreadPoolExecutor(THREADS)
    # Without the gap, the samples of a column would share cache sets.
    wave = pyfftw.zeros_aligned((side, side + 4 * (side % 64 == 0)), complex)
    square = wave[:, :side]
    forward, inverse = (
        pyfftw.FFTW(square, square, (0, 1), direction, ("FFTW_MEASURE",), THREADS, planning_timelimit=4).execute
        for direction in ("FFTW_FORWARD", "FFTW_BACKWARD")
    )

    def march(borders: Any) -> Any:
        square[:] = 1
        for low, high in zip(borders[:-1], borders[1:], strict=True):
            forward()
            list(pool.map(partial(propagate, wave, transfer / side), range(THREADS)))
            inverse()
            list(pool.map(partial(refract, wave, x * x, radius, index, low, high), range(THREADS)))
        return square

    return march
