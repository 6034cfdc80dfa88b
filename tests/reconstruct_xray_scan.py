"""Reads the scan of an off-center PMMA sphere as a beamline's file, and reconstructs its delta."""

import importlib.util
import os
import sys
from pathlib import Path

import h5py
import numpy as np
import xarray
from skimage.transform import iradon

path = Path(sys.argv[1]) / "fields.h5"
with h5py.File(path) as file:
    assert file.attrs["implements"] == "exchange" and file.attrs["energy"] == 20000
    counts, flats, darks, degrees = (file["exchange"][name][:] for name in ("data", "data_white", "data_dark", "theta"))
# dxchange reads the file wherever Debian's package is installed, which strict checks demand.
# PyPI's package of that name is another.
sys.path.append("/usr/lib/python3/dist-packages")
if os.environ.get("HALITE_TEST_STRICT") or importlib.util.find_spec("dxchange"):
    counts, flats, darks, radians = importlib.import_module("dxchange").read_aps_32id(str(path))
    degrees = np.degrees(radians)
assert counts.shape == (360, 1, 256) and flats.shape == (2, 1, 256) and darks.shape == (1, 1, 256)

data = xarray.open_dataset(path)
assert data.counts.dims == ("scan", "pixel_y", "pixel_x") and np.allclose(data.counts.coords["scan_angle"], degrees)
assert np.isnan(data.counts.encoding["_FillValue"])

# The filter of Paganin et al. (2002) gives the thickness, from the material's ratio of delta to mu.
DELTA, MU, DISTANCE, PIXEL = 6.663e-7, 0.5714 * 1.19e-7, 5e7 + 1.28e5, 1000.0
intensity = ((counts - darks.mean(0)) / (flats.mean(0) - darks.mean(0)))[:, 0]
q = 2 * np.pi * np.fft.fftfreq(1024, PIXEL)
padded = np.pad(intensity, ((0, 0), (384, 384)), constant_values=1)
contact = np.fft.ifft(np.fft.fft(padded) / (1 + DISTANCE * DELTA / MU * q**2)).real[:, 384:-384]
delta = iradon((-np.log(contact) / MU * DELTA / PIXEL).T, degrees)

# scikit-image's rows run against z. Its axis is the middle of a pixel, which only blurs the rim.
minus_z, x = (np.indices(delta.shape) - 128) * PIXEL
from_center = np.hypot(x - 3e4, minus_z - 2e4)
inside = delta[from_center < 4.5e4].mean()
assert abs(inside / DELTA - 1) < 0.005, inside
assert abs(delta[(from_center > 7.5e4) & (np.hypot(x, minus_z) < 1.2e5)]).mean() < 0.01 * DELTA
