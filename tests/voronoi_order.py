"""Checks the order that halite stored against SciPy's Voronoi diagram of the stored centers.

The arguments are a folder, the axis that points up in its plane, the periodic axes, and each entry's offset.
"""

import sys

import h5py
import numpy as np
from scipy.spatial import Voronoi

folder, up, periodic, *offsets = sys.argv[1:]
data = {name: values[()] for name, values in h5py.File(f"{folder}/fields.h5").items()}
size = np.array([len(data["x"]), len(data[up])])
is_periodic = ["x" in periodic, up in periodic]


def order_of(points, offset):
    """A wall is the bisector between a point and its mirror image."""
    columns, rows = ([0, -1, 1, -2, 2, -3, 3] if along else [0] for along in is_periodic)
    images = np.concatenate(
        [points + [column * size[0] + row * offset % size[0], row * size[1]] for row in rows for column in columns]
    )
    sites = [images]
    for axis in np.flatnonzero(np.logical_not(is_periodic)):
        for wall in 0, size[axis]:
            sites.append(images.copy())
            sites[-1][:, axis] = 2 * wall - images[:, axis]
    diagram = Voronoi(np.concatenate(sites))
    bonds = [[] for _ in points]
    for pair, ends in zip(diagram.ridge_points, diagram.ridge_vertices, strict=True):
        for own, other in pair, pair[::-1]:
            if own < len(points) and np.linalg.norm(np.subtract(*diagram.vertices[ends])) > 1e-6:
                bonds[own].append(complex(*(images[other] - points[own])) if other < len(images) else np.nan)
    psi6 = np.array([np.exp(6j * np.angle(own)).mean() for own in bonds])
    return np.where(np.isnan(psi6), 0, [len(own) for own in bonds]), psi6


for entry, (time, offset) in enumerate(zip(data["series_time"], offsets, strict=True)):
    rows = (data["particle_time"] == time) & (data["particle_track"] > 0)
    neighbors, psi6 = order_of(data["particle_center"][rows][:, [0, "xyz".index(up)]], float(offset))
    np.testing.assert_array_equal(data["particle_neighbors"][rows], neighbors)
    np.testing.assert_allclose(data["particle_order"][rows], abs(psi6), atol=1e-12)
    psi6, neighbors = psi6[neighbors > 0], neighbors[neighbors > 0]
    series = {
        "hexagonal_order": abs(psi6.mean()),
        "local_order": abs(psi6).mean(),
        "defect_count": sum(neighbors != 6),
        "fivefold_count": sum(neighbors == 5),
        "sevenfold_count": sum(neighbors == 7),
    }
    for name, value in series.items():
        assert abs(data[name][entry] - value) < 1e-12, name
