"""The Fresnel march with cuFFT's 2D transforms and two elementwise kernels, through CuPy."""

from collections.abc import Callable
from typing import Any

import cupy
from cupyx.scipy import fft

NAME = "cuFFT"
PROPAGATE = cupy.ElementwiseKernel("T along_x, T along_y", "T wave", "wave *= along_x * along_y", "propagate")
REFRACT = cupy.ElementwiseKernel(
    "float64 room, T index, float64 low, float64 high",
    "T wave",
    """const double half = sqrt(max(room, 0.0)), path = min(high, half) - max(low, -half);
    if (path > 0) wave *= exp(index * path);""",
    "refract",
)


def prepare(x: Any, transfer: Any, radius: float, index: complex) -> Callable[[Any], Any]:
    """Gives a function that marches a plane wave through slices with the given borders."""
    x, transfer = cupy.asarray(x), cupy.asarray(transfer / len(x))
    room = radius**2 - x**2 - x[:, None] ** 2
    wave = cupy.ones(room.shape, complex)
    plan = fft.get_fft_plan(wave)

    def march(borders: Any) -> Any:
        wave.fill(1)
        for low, high in zip(borders[:-1], borders[1:], strict=True):
            plan.fft(wave, wave, cupy.cuda.cufft.CUFFT_FORWARD)
            PROPAGATE(transfer, transfer[:, None], wave)
            plan.fft(wave, wave, cupy.cuda.cufft.CUFFT_INVERSE)
            REFRACT(room, index, low, high, wave)
        cupy.cuda.get_current_stream().synchronize()
        return wave

    return march
