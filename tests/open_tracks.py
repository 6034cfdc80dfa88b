"""Opens a run that tracked particles in a z slice, and what `halite track` made of it."""

import sys
from pathlib import Path

import numpy as np
import pandas
import xarray

run, tracked = (Path(name) for name in sys.argv[1:])
data = xarray.open_dataset(run / "fields.h5")
assert data.label.dims == ("time", "y", "x") and data.structure_factor_yz.dims == ("time", "kz", "ky")
assert data.structure_factor.dims == ("series_time", "k") and data.event_kind.dims == ("event",)
assert data.particle_center.dims == ("detection", "axis")
assert all(data[name].dtype.kind == "i" for name in ["label", "particle_track", "event_partner", "particle_count"])
assert all({"units", "long_name"} <= set(variable.attrs) for variable in data.variables.values())
assert xarray.open_dataset(tracked / "fields.h5").label.equals(data.label.drop_vars("psi_shear_offset"))

rows = pandas.read_csv(tracked / "detections.csv", float_precision="round_trip")
free = data.isel(detection=data.particle_track > 0)
assert list(rows.columns[:6]) == ["frame", "particle", "x", "y", "z", "size"] and len(rows) > 20
assert np.array_equal(rows[["x", "y", "z"]], free.particle_unwrapped) and (rows.z == 7.5).all()
assert np.array_equal(rows[["wrapped_x", "wrapped_y", "wrapped_z"]], free.particle_center)
assert np.array_equal(rows.neighbors, free.particle_neighbors) and np.array_equal(rows.order, free.particle_order)
assert np.array_equal(rows.particle, free.particle_track) and np.array_equal(rows.frame * 3, free.particle_time)
assert np.array_equal(pandas.read_csv(tracked / "events.csv").partner, data.event_partner)
