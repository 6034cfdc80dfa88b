"""Rivers and hillslopes of one lithology on square cells, from Landlab's components.

Each step fills the depressions with RichDEM, as Landlab's fastest router does, shares the rain among the lower
neighbors, and diffuses the surface. The diffuser cuts the step into as many explicit ones as stability needs.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import richdem
from landlab import RasterModelGrid
from landlab.components import FlowAccumulator, LinearDiffuser


@dataclass(frozen=True)
class Landscape:
    """In meters and years. The outermost cells are fixed."""

    spacing: float
    end_time: float
    diffusivity: float
    river_coefficient: float
    rain: float
    lake_fade: float


def deposit(elevation: Any, land: Landscape, steps: int) -> Any:
    grid = RasterModelGrid(elevation.shape, land.spacing)
    height = grid.add_field("topographic__elevation", elevation.ravel().copy(), at="node")
    level = grid.add_field("water_level", height.copy(), at="node")
    diffusivity = grid.add_full("diffusivity", land.diffusivity, at="link")
    router = FlowAccumulator(grid, level, flow_director="MFD", runoff_rate=land.rain)
    diffuser = LinearDiffuser(grid, linear_diffusivity="diffusivity")
    tail, head = grid.node_at_link_tail, grid.node_at_link_head
    for _ in range(steps):
        surface = richdem.rdarray(height.reshape(grid.shape), no_data=-1e30)
        surface.geotransform = (0, 1, 0, 0, 0, -1)
        level[:] = richdem.FillDepressions(surface, epsilon=True, topology="D4").ravel()
        router.run_one_step()
        # The receivers lie east, north, west and south.
        east, north, west, south = grid.at_node["flow__receiver_proportions"].T
        unit_discharge = grid.at_node["surface_water__discharge"] * np.hypot(east + west, north + south) / land.spacing
        power = unit_discharge * (1 - np.clip((level - height) / land.lake_fade, 0, 1))
        power[grid.boundary_nodes] = 0
        higher = np.where(height[tail] > height[head], tail, head)
        diffusivity[:] = land.diffusivity + land.river_coefficient * power[higher]
        diffuser.run_one_step(land.end_time / steps)
    return height.reshape(grid.shape) - elevation
