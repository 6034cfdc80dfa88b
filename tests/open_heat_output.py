"""Opens a heat run with xarray and VTK. Its temperature is x + 10y + 100z, and k is 2."""

import sys
from pathlib import Path

import numpy as np
import xarray
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOXdmf2 import vtkXdmfReader

folder = Path(sys.argv[1])
data = xarray.open_dataset(folder / "fields.h5")
assert all({"units", "long_name"} <= set(variable.attrs) for variable in data.variables.values())
assert (data.temperature == data.x + 10 * data.y + 100 * data.get("z", 0)).all()
assert (data.heat_flux_y == -20).all() and list(data.cell_y) == [1, 3, 5] and data.material.dtype == np.int32
assert data.report_measure.dims == ("report",)
if "z" in data:
    assert data.heat_flux_z.dims == ("cell_z", "cell_y", "cell_x") and "time" not in data
else:
    assert data.heat_flux_x.dims == ("time", "cell_y", "cell_x") and data.heat_flow.units == "W m-1"
    assert list(data.probe_temperature.sel(probe="größe")) == [11, 11] and list(data.boundary) == ["all <&>"]

reader = vtkXdmfReader()
reader.SetFileName(str(folder / "fields.xdmf"))
reader.Update()
mesh = reader.GetOutputDataObject(0)
places = np.array([mesh.GetPoint(n) for n in range(mesh.GetNumberOfPoints())])
assert np.array_equal(vtk_to_numpy(mesh.GetPointData().GetArray("temperature")), places @ [1, 10, 100])
for name, value in [("heat_flux_x", -2), ("material", 0)]:
    assert np.array_equal(vtk_to_numpy(mesh.GetCellData().GetArray(name)), [value] * mesh.GetNumberOfCells())
