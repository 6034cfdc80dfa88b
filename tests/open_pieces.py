"""Opens a run's fields.xdmf as two processes of ParaView would, with each XDMF reader that this Python has.

Each process must get about half of every step, with the values that fields.h5 has at those places, and together all.
"""

import importlib.util
import sys
from collections import defaultdict
from pathlib import Path

import h5py
import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline

PROCESSES = 2


def leaves(data):
    if not data.IsA("vtkCompositeDataSet"):
        yield data
        return
    blocks = data.NewIterator()
    while not blocks.IsDoneWithTraversal():
        yield blocks.GetCurrentDataObject()
        blocks.GoToNextItem()


def node_lists(mesh):
    """Along z, y and x, leaving out an axis along which the mesh is flat."""
    nx, ny, nz = (high - low + 1 for low, high in np.reshape(mesh.GetExtent(), (3, 2)))
    axes = [(2, nz, nx * ny), (1, ny, nx), (0, nx, 1)]
    return [np.array([mesh.GetPoint(n * stride)[axis] for n in range(size)]) for axis, size, stride in axes if size > 1]


def check(file, step, name, values, places):
    """Gives the numbers of the values in the step's array, and its size."""
    data_set, place = (name, None) if name in file else name.rsplit("_", 1)
    data = file[data_set]
    leading = data.ndim - len(places)
    truth = data[(step, int(place or 0))[:leading]]
    indexes = []
    for axis, wanted in zip(range(leading, data.ndim), places, strict=True):
        known = data.dims[axis][0][:]
        indexes.append(np.abs(known - wanted[:, None]).argmin(axis=1))
        assert np.allclose(known[indexes[-1]], wanted, rtol=1e-6, atol=1e-6 * np.ptp(known)), (name, known, wanted)
    assert np.array_equal(values, truth[np.ix_(*indexes)].ravel(), equal_nan=True), (name, step)
    return set(np.ravel_multi_index(np.ix_(*indexes), truth.shape).ravel()), truth.size


def read(reader_class, folder):
    reader = reader_class()
    reader.SetFileName(str(folder / "fields.xdmf"))
    reader.UpdateInformation()
    times = reader.GetOutputInformation(0).Get(vtkStreamingDemandDrivenPipeline.TIME_STEPS()) or [0]
    with h5py.File(folder / "fields.h5") as file:
        assert "time" not in file or list(times) == list(file["time"])
        for step, time in enumerate(times):
            shares, sizes = defaultdict(lambda: [set() for _ in range(PROCESSES)]), {}
            for process in range(PROCESSES):
                reader.Modified()
                reader.UpdateTimeStep(time, process, PROCESSES, 0)
                for mesh in leaves(reader.GetOutputDataObject(0)):
                    nodes = node_lists(mesh)
                    centers = [(along[1:] + along[:-1]) / 2 for along in nodes]
                    for arrays, places in [(mesh.GetPointData(), nodes), (mesh.GetCellData(), centers)]:
                        for array in map(arrays.GetArray, range(arrays.GetNumberOfArrays())):
                            name = array.GetName()
                            numbers, sizes[name] = check(file, step, name, vtk_to_numpy(array), places)
                            shares[name][process] |= numbers
            assert sizes
            for name, size in sizes.items():
                assert len(set.union(*shares[name])) == size, (name, step)
                assert max(map(len, shares[name])) < 0.8 * size, (name, step)
    print(reader_class.__name__, len(times), *sorted(sizes))


for module, name in [("vtkIOXdmf2", "vtkXdmfReader"), ("vtkIOXdmf3", "vtkXdmf3Reader")]:
    if importlib.util.find_spec(f"vtkmodules.{module}"):
        for folder in sys.argv[1:]:
            read(getattr(importlib.import_module(f"vtkmodules.{module}"), name), Path(folder))
