"""Opens a run with xarray and VTK. Its first frame is (x + 10y + 100z)/1024, and dt is 0.5."""

import sys
from pathlib import Path

import numpy as np
import xarray
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline
from vtkmodules.vtkFiltersCore import vtkCellCenters
from vtkmodules.vtkIOXdmf2 import vtkXdmfReader

folder = Path(sys.argv[1])
data = xarray.open_dataset(folder / "fields.h5")
assert data.psi.dims in (("time", "z", "y", "x"), ("time", "y", "x"))
assert data.psi_std.dims == ("series_time",)
assert list(data.time) == [0, 1, 1.5] and list(data.step) == [0, 2, 3]
assert (data.psi[0] * 1024 == data.x + 10 * data.y + 100 * data.get("z", 0)).all()
assert all({"units", "long_name"} <= set(variable.attrs) for variable in data.variables.values())
assert data.attrs["format_version"] == 1 and data.attrs["model"] == "copolymer" and data.attrs["halite_version"]

reader = vtkXdmfReader()
reader.SetFileName(str(folder / "fields.xdmf"))
reader.UpdateInformation()
assert reader.GetOutputInformation(0).Get(vtkStreamingDemandDrivenPipeline.TIME_STEPS()) == (0, 1, 1.5)
for frame, time in enumerate(data.time.values):
    reader.UpdateTimeStep(time)
    mesh = reader.GetOutputDataObject(0)
    psi = vtk_to_numpy(mesh.GetCellData().GetArray("psi"))
    assert np.array_equal(psi, data.psi[frame].values.ravel())
    centers = vtkCellCenters()
    centers.SetInputData(mesh)
    centers.Update()
    places = vtk_to_numpy(centers.GetOutput().GetPoints().GetData())
    assert np.array_equal(places @ [1, 10, 100], data.psi[0].values.ravel() * 1024)
