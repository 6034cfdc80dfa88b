"""Looks at a live fields.h5 with xarray, until it has seen the file grow three times."""

import sys
import time

import xarray

counts = set()
deadline = time.monotonic() + 120
while len(counts) < 4:
    assert time.monotonic() < deadline
    try:
        with xarray.open_dataset(sys.argv[1]) as data:
            if abs(data.psi[0].values).max() > 0.8:
                counts.add(data.sizes["time"])
    except (OSError, RuntimeError, ValueError, AttributeError, IndexError):
        pass  # A look during a write may have to be repeated.
