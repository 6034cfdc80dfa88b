"""Opens an X-ray scan of three shifts, with every kind of output, with xarray and VTK."""

import sys
from pathlib import Path

import numpy as np
import xarray
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOXdmf2 import vtkXdmfReader

folder = Path(sys.argv[1])
data = xarray.open_dataset(folder / "fields.h5")
assert all({"units", "long_name"} <= set(variable.attrs) for variable in data.variables.values())
assert data.exit_field.dims == ("scan", "y", "x") and data.far_field.dims == ("scan", "qy", "qx")
assert data.detector_field.dims == ("scan", "distance", "y", "x") and list(data.distance) == [100, 900]
assert data.volume_field.dims == ("scan", "z", "volume_y", "volume_x") and data.qx[10] == data.qy[7] == 0
assert data.scan_shift.values.tolist() == [[0, 0, 0], [4, 0, 0], [0, 4, 1]] and data.exit_phase.dtype == np.float32
field = xarray.open_dataset(folder / "fields.h5", auto_complex=True).exit_field
assert np.allclose(np.angle(field), data.exit_phase) and np.allclose(field[1], field[0].roll(x=1))

reader = vtkXdmfReader()
reader.SetFileName(str(folder / "fields.xdmf"))
reader.UpdateInformation()
reader.UpdateTimeStep(2)
blocks = reader.GetOutputDataObject(0).NewIterator()
shown = {}
while not blocks.IsDoneWithTraversal():
    mesh = blocks.GetCurrentDataObject()
    for n in range(mesh.GetPointData().GetNumberOfArrays()):
        shown[mesh.GetPointData().GetArrayName(n)] = (vtk_to_numpy(mesh.GetPointData().GetArray(n)), mesh.GetBounds())
    blocks.GoToNextItem()
for name in ["exit_intensity", "far_field", "volume_intensity"]:
    assert np.array_equal(shown[name][0], data[name][2].values.ravel()), name
assert np.array_equal(shown["detector_intensity_1"][0], data.detector_intensity[2, 1].values.ravel())
assert shown["volume_intensity"][1] == (-22, 22, -18, 18, -16, 16)
