"""`make` saves terrain in many coordinate systems. `check` holds the runs on it to where GDAL finds that terrain."""

import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pyproj
import rasterio
import rasterio.warp
import rioxarray  # noqa: F401
import xarray

HEIGHTS = np.arange(12.0).reshape(3, 4)
UTM = (30, 500_000, 5_000_000)
# A coordinate system, a cell size and the north-west corner.
RASTERS = {
    "utm.tif": ("EPSG:32633", *UTM),
    "degrees.tif": ("EPSG:4269", 1 / 3600, -117.2, 32.9),
    "feet.tif": ("EPSG:2230", 100, 6_280_000, 1_850_000),
    "mercator.tif": ("EPSG:3857", 30, 1_000_000, 8_400_000),
    "albers.tif": ("+proj=aea +lat_0=23 +lon_0=-95 +lat_1=29 +lat_2=45 +datum=NAD27", 30, 1e5, 2e6),
    "conic.tif": ("+proj=lcc +lat_0=40 +lon_0=9 +lat_1=41 +lat_2=47 +x_0=2e5 +datum=WGS84 +units=us-ft", 90, 9e5, 2e5),
    "polar.tif": ("+proj=stere +lat_0=-90 +lat_ts=-72 +lon_0=20 +datum=WGS84", 500, 4e5, 9e5),
    "cassini.tif": ("+proj=cass +lat_0=10 +lon_0=-61 +ellps=clrk66", 30, 1e4, 2e4),
    "shifted.tif": ("+proj=utm +zone=30 +ellps=intl +towgs84=-80,-90,-120", *UTM),
    "mars.tif": ("+proj=longlat +R=3396190", 0.01, 137, -4),
    "esri.asc": ("EPSG:26911", *UTM),
    "bare.asc": (None, *UTM),
}
# The same place as utm.tif.
COPIES = ["kilometers.nc", "spelled.nc"]


def make():
    for name, (crs, size, west, north) in RASTERS.items():
        transform = rasterio.transform.from_origin(west, north, size, size)
        with rasterio.open(name, "w", width=4, height=3, count=1, dtype="float64", crs=crs, transform=transform) as dem:
            dem.write(HEIGHTS, 1)
    mapping = pyproj.CRS(32633).to_cf()
    for name, unit, meters in zip(COPIES, ["km", "m"], [1000, 1], strict=True):
        x, y = (500_015 + 30 * np.arange(4)) / meters, (4_999_985 - 30 * np.arange(3)) / meters
        axes = {"x": ("x", x, {"units": unit}), "y": ("y", y, {"units": unit})}
        fields = {"z": (("y", "x"), HEIGHTS, {"grid_mapping": "utm"}), "utm": ((), 0, mapping)}
        xarray.Dataset(fields, axes).to_netcdf(name)
        mapping = {key: value for key, value in mapping.items() if key != "crs_wkt"}
    # Degrees without a coordinate system, and a cell without data.
    longitudes, latitudes = -66 + np.arange(4) / 8, 35 - np.arange(3) / 8
    axes = {
        "lon": ("lon", longitudes, {"units": "degrees_east"}),
        "lat": ("lat", latitudes, {"units": "degrees_north"}),
    }
    xarray.Dataset({"z": (("lat", "lon"), np.where(HEIGHTS == 5, np.nan, HEIGHTS))}, axes).to_netcdf("holed.nc")
    print(*RASTERS, *COPIES, "holed.nc")


def as_first_release(path, copy):
    """Release 0.1 had meters from the corner as x and y."""
    with h5py.File(shutil.copy(path, copy), "r+") as fields:
        for axis in "xy":
            fields[axis][:] = fields.pop(f"local_{axis}")[:]
            fields[axis].attrs["units"] = "m"
            del fields[axis].attrs["axis"], fields[axis].attrs["standard_name"]


def on_globe(crs, bounds):
    crs = pyproj.CRS(crs.to_wkt())
    globe = crs.target_crs if crs.is_bound else crs.geodetic_crs
    return pyproj.Transformer.from_crs(crs, globe, always_xy=True).transform(bounds[::2], bounds[1::2])


def assert_in_place(what, dem, crs, bounds, heights):
    assert np.array_equal(heights, dem.read(1), equal_nan=True), what
    assert np.allclose(bounds, dem.bounds, rtol=1e-13, atol=0), (what, bounds, dem.bounds)
    assert bool(crs) == bool(dem.crs), what
    if crs:
        assert np.allclose(on_globe(crs, bounds), on_globe(dem.crs, dem.bounds), rtol=0, atol=1e-9), (what, crs)
        found, wanted = (pyproj.CRS(it.to_wkt()).datum for it in (crs, dem.crs))
        assert "id" not in wanted.to_json_dict() or found.name.replace(" ensemble", "") in wanted.name, (what, found)


def check(pairs):
    for name, run in zip(pairs[::2], map(Path, pairs[1::2]), strict=True):
        with rasterio.open("utm.tif" if name in COPIES else name) as dem:
            for path in [f"NETCDF:{run}/fields.h5:elevation", run / "export/elevation.tif"]:
                with rasterio.open(path) as result:
                    assert_in_place((name, path), dem, result.crs, result.bounds, result.read(1))
                    assert np.isnan(result.nodata), (name, path)
            with xarray.open_dataset(run / "fields.h5") as fields:
                frame = fields.elevation[0].sortby("y", ascending=False)
                assert_in_place((name, "rioxarray"), dem, frame.rio.crs, frame.rio.bounds(), frame)
                if name in ("utm.tif", "feet.tif"):
                    deposit = fields.deposit_thickness.isel(time=-1).rio.reproject("EPSG:4326")
                    wanted = rasterio.warp.transform_bounds(dem.crs, "EPSG:4326", *dem.bounds)
                    assert np.allclose(deposit.rio.bounds(), wanted, rtol=0, atol=3e-4), name


def compare_exports(run):
    """The layers and the first frame of a run on utm.tif, and the well in its north-east cell."""
    with xarray.open_dataset(f"{run}/fields.h5") as fields:
        for name, values in [("layer_thickness", fields.layer_thickness), ("elevation-0000", fields.elevation[:1])]:
            with rasterio.open(f"{run}/export/{name}.tif") as result:
                assert np.array_equal(result.read(), values[:, ::-1]) and result.dtypes[0] == values.dtype
                assert result.units[0] == "m" and np.isnan(result.nodata)
        well = np.genfromtxt(f"{run}/export/well_500119_4999999.csv", delimiter=",", names=True)
        cell = fields.isel(x=-1, y=-1, time=-1, layer=slice(None, None, -1)).astype(float)
        assert cell.layer_thickness.min() > 0
        assert np.array_equal(well["base_depth_m"], np.cumsum(cell.layer_thickness))
        assert np.array_equal(well["top_depth_m"], [0, *well["base_depth_m"][:-1]])
        assert np.array_equal(well["top_elevation_m"], cell.elevation.item() - well["top_depth_m"])
        assert np.array_equal(well["sand_fraction"], cell.layer_sand_fraction)
        assert [list(well[f"{end}_age_yr"]) for end in ("top", "base")] == [[0, 2, 4], [2, 4, 6]]


def check_strips(run):
    with rasterio.open(f"{run}/export/elevation.tif") as result, h5py.File(f"{run}/fields.h5") as fields:
        assert np.array_equal(result.read(1), fields["elevation"][-1][::-1]) and result.block_shapes[0][0] < 500
        assert tuple(result.bounds) == (0, 0, 1200, 1000)


if __name__ == "__main__":
    command, *words = sys.argv[1:]
    if command == "make":
        make()
    elif command == "age":
        as_first_release(*words)
    else:
        compare_exports(words[0])
        check_strips(words[1])
        check(words[2:])
