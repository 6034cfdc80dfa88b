"""Opens a gas run of several δ, in a section of size 1, with xarray and VTK."""

import sys
from pathlib import Path

import numpy as np
import xarray
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOXdmf2 import vtkXdmfReader

folder = Path(sys.argv[1])
data = xarray.open_dataset(folder / "fields.h5")
assert all({"units", "long_name"} <= set(variable.attrs) for variable in data.variables.values())
assert data.velocity.dims == data.heat_flux.dims == (("delta", "y", "x") if "y" in data else ("delta", "x"))
assert data.flow_rate.dims == data.heat_flow_rate.dims == ("delta",)
assert all(np.isnan(variable.encoding["_FillValue"]) for variable in data.data_vars.values())
assert np.allclose(data.x[[0, -1]], [0, 1])

reader = vtkXdmfReader()
reader.SetFileName(str(folder / "fields.xdmf"))
reader.UpdateInformation()
reader.UpdateTimeStep(1)
mesh = reader.GetOutputDataObject(0).NewIterator().GetCurrentDataObject()
assert np.array_equal(vtk_to_numpy(mesh.GetPointData().GetArray("velocity")), data.velocity[1].values.ravel())
assert np.allclose(mesh.GetBounds(), [0, 1, 0, "y" in data, 0, 0])
