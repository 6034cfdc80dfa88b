"""Writes terrain files of many flavors into the current folder, and prints what they hold as JSON.

Heights are what rasterio, netCDF4 and h5py read, and cell sizes what pyproj measures on the ground.
"""

import json
import math
import warnings
from pathlib import Path

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pyproj
import rasterio
import rasterio.shutil
import tifffile
from rasterio.transform import Affine

warnings.simplefilter("ignore")
ROWS, COLUMNS = 21, 37
HEIGHTS = np.random.default_rng(1).integers(20, 120, (ROWS, COLUMNS)).astype(float)
HOLES = HEIGHTS % 9 == 0
TILES = {"tiled": True, "blockxsize": 16, "blockysize": 16}
flavors = []


def ground_spacing(crs, center, steps):
    """By the rules of docs/formats.md."""
    crs = crs.sub_crs_list[0] if crs.is_compound else crs
    unit = crs.axis_info[0].unit_conversion_factor
    if crs.is_engineering:
        return [unit * step for step in steps]
    if crs.is_geographic:
        radius = (2 * crs.ellipsoid.semi_major_metre + crs.ellipsoid.semi_minor_metre) / 3
        radius = 6371e3 if 6.3e6 < radius < 6.4e6 else radius
        return [radius * unit * steps[0] * math.cos(unit * center[1]), radius * unit * steps[1]]
    to_degrees = math.degrees(crs.geodetic_crs.axis_info[0].unit_conversion_factor)
    inverse = pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True).transform
    ground = []
    for half in np.diag(steps) / 2:
        ends = np.array([*inverse(*(center - half)), *inverse(*(center + half))])
        ground.append(crs.get_geod().inv(*(ends * to_degrees))[2])
    is_true = np.allclose(ground, np.multiply(steps, unit), rtol=0.005, atol=0)
    return [unit * step for step in steps] if is_true else ground


def meters_upward(crs):
    for axis in crs.axis_info:
        if axis.direction in ("up", "down"):
            return axis.unit_conversion_factor * (1 if axis.direction == "up" else -1)
    return 1


def expect(file, heights, spacing):
    """`heights` has the north first."""
    cells = np.ma.filled(heights.astype(float), np.nan)[::-1].ravel()
    flavors.append({"file": file, "heights": [None if np.isnan(h) else h for h in cells], "spacing": spacing})


def expect_refusal(file, *words):
    flavors.append({"file": file, "refusal": words})


def expect_as_gdal(file, voids=False):
    with rasterio.open(file) as raster:
        crs = pyproj.CRS(raster.crs.to_wkt(version="WKT2_2019"))
        heights = raster.read(1, masked=True).astype(float) * raster.scales[0] + raster.offsets[0]
        factor = {"ft": 0.3048, "cm": 0.01}.get(raster.units[0], meters_upward(crs))
        center = np.array(raster.transform * (COLUMNS / 2, ROWS / 2))
        expect(file, np.ma.masked_where(voids, heights * factor), ground_spacing(crs, center, raster.res))


def placed(crs, place):
    """North up, around a longitude and latitude."""
    crs = pyproj.CRS(crs)
    crs = crs.sub_crs_list[0] if crs.is_compound else crs
    if crs.is_projected:
        place = pyproj.Transformer.from_crs(crs.geodetic_crs, crs, always_xy=True).transform(*place)
    step = 0.001 if crs.is_geographic else 30
    return Affine(step, 0, place[0] - step * COLUMNS / 2, 0, -step, place[1] + step * ROWS / 2)


def write(file, crs="EPSG:32632", place=(9, 45), values=HEIGHTS, dtype="float32", edit=None, **options):
    options = {"width": COLUMNS, "height": ROWS, "count": 1, "transform": placed(crs, place), **options}
    with rasterio.open(file, "w", crs=pyproj.CRS(crs).to_wkt(), dtype=dtype, **options) as raster:
        raster.write(values.astype(dtype), 1)
        if edit:
            edit(raster)
    return file


def pack(raster):
    raster.scales, raster.offsets = [0.1], [-50]


def mask(raster):
    raster.write_mask(~HOLES)


def codecs():
    holes = np.where(HOLES, np.nan, HEIGHTS / 3)
    for codec in ["none", "lzw", "deflate", "packbits", "zstd", "lerc", "lerc_deflate", "lerc_zstd"]:
        expect_as_gdal(write(f"{codec}-strips.tif", dtype="int16", compress=codec, blockysize=8))
        expect_as_gdal(write(f"{codec}-tiles.tif", values=holes, compress=codec, **TILES))
    for dtype in ["uint8", "int8", "uint16", "uint32", "int32", "int64", "float64"]:
        expect_as_gdal(write(f"{dtype}.tif", dtype=dtype, compress="lzw", predictor=2, endianness="big"))
    for bits, dtype in [(7, "uint8"), (12, "uint16"), (20, "uint32"), (16, "float32")]:
        expect_as_gdal(write(f"bits-{bits}.tif", dtype=dtype, nbits=bits))
    for order in ["little", "big"]:
        options = {"compress": "zstd", "predictor": 3, "bigtiff": "yes", "endianness": order}
        expect_as_gdal(write(f"float-predictor-{order}.tif", values=holes, **options))
    expect_as_gdal(write("lerc-lossy.tif", values=holes, compress="lerc", max_z_error=0.5))
    expect_as_gdal(write("white-is-zero.tif", dtype="uint8", photometric="miniswhite"))
    expect_refusal(write("jpeg.tif", dtype="uint8", compress="jpeg"), "JPEG")
    expect_refusal(write("complex.tif", dtype="complex64"), "complex")
    expect_refusal(write("bands.tif", count=2), "2 bands")


def damage():
    for codec in ["deflate", "lzw", "zstd", "lerc"]:
        path = Path(write(f"unfinished-{codec}.tif", values=np.sqrt(HEIGHTS), compress=codec))
        path.write_bytes(path.read_bytes()[:-1000] + bytes(1000))
        expect_refusal(path.name, "damaged")
    # Stored blocks stay valid whatever they hold, so that only a checksum can tell.
    noise = np.random.default_rng(2).integers(0, 256, HEIGHTS.shape)
    for codec in ["deflate", "lerc"]:
        path = Path(write(f"flipped-{codec}.tif", values=noise, dtype="uint8", compress=codec))
        data = bytearray(path.read_bytes())
        data[-100] ^= 1
        path.write_bytes(data)
        expect_refusal(path.name, "damaged")


def no_data():
    marked = np.where(HOLES, -5, HEIGHTS)
    expect_as_gdal(write("declared.tif", values=marked, nodata=-5))
    expect_as_gdal(write("declared-beside.tif", values=marked, nodata=-5, profile="baseline"))
    sparse = np.where(np.arange(COLUMNS) < 16, -5, HEIGHTS)
    expect_as_gdal(write("sparse.tif", values=sparse, nodata=-5, sparse_ok=True, **TILES))
    for is_inside in [True, False]:
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=is_inside):
            expect_as_gdal(write(f"mask-{is_inside}.tif", edit=mask, **TILES))
    rasterio.shutil.copy("mask-True.tif", "cog.tif", driver="COG", blocksize=16, overview_count=1)
    expect_as_gdal("cog.tif")
    alpha = {"count": 2, "alpha": "yes", "edit": lambda raster: raster.write(np.uint16(~HOLES) * 65535, 2)}
    for layout in ["pixel", "band"]:
        expect_as_gdal(write(f"alpha-{layout}.tif", dtype="uint16", interleave=layout, **alpha))
    for mark, dtype in [(-32768, "int16"), (-32767, "int16"), (-9999, "float32"), (-3.4028235e38, "float32")]:
        expect_as_gdal(write(f"void{mark}.tif", values=np.where(HOLES, mark, HEIGHTS), dtype=dtype), HOLES)
    expect_as_gdal(write("trench.tif", values=np.where(HOLES, -9999, HEIGHTS - 10000), dtype="int16"))


def heights():
    for code in [5773, 5861, 5831, 5866, 6360, 6358, 6359, 8050, 8051, 8052, 8053, 5754]:
        expect_as_gdal(write(f"vertical-{code}.tif", f"EPSG:32632+{code}", dtype="int16", edit=pack))
    expect_as_gdal(write("compound-feet.tif", "EPSG:2227+6360", (-122, 37.5)))
    expect_as_gdal(write("compound-code.tif", "EPSG:7405", (-3, 54)))
    # GDAL stores only the name of this vertical system, and reads it back as meters.
    expect(write("compound-name.tif", "EPSG:8716", (-122, 37.5)), HEIGHTS * 1200 / 3937, [30 * 1200 / 3937] * 2)
    expect_as_gdal(write("ellipsoidal.tif", "EPSG:4979", dtype="int16", edit=pack))
    for profile in ["gdalgeotiff", "geotiff", "baseline"]:
        expect_as_gdal(write(f"packed-{profile}.tif", dtype="int16", edit=pack, profile=profile))
    expect_as_gdal(write("depth-beside.tif", "EPSG:32632+8051", profile="baseline"))
    for unit in ["ft", "cm"]:
        expect_as_gdal(write(f"unit-{unit}.tif", edit=lambda raster, unit=unit: raster.set_band_unit(1, unit)))
    expect_refusal(write("unit-kelvin.tif", edit=lambda raster: raster.set_band_unit(1, "K")), "`K`")


SYSTEMS = {
    "web-mercator": ("EPSG:3857", (10, 60)),
    "mercator": ("EPSG:3395", (10, 60)),
    "equidistant": ("EPSG:4087", (10, 60)),
    "equal-area": ("EPSG:6933", (10, 60)),
    "state-plane": ("EPSG:2227", (-122, 37.5)),
    "albers": ("EPSG:5070", (-96, 38)),
    "north-pole": ("EPSG:3413", (0, 90)),
    "antarctic": ("EPSG:3031", (40, -85)),
    "degrees": ("EPSG:4267", (-100, 40)),
    "mars": ("IAU_2015:49900", (77, 18)),
    "mars-map": ("IAU_2015:49910", (77, 50)),
    "own-lambert": ("+proj=lcc +lat_1=20 +lat_2=60 +lat_0=40 +lon_0=10 +x_0=9e5 +datum=NAD83 +units=us-ft", (9, 45)),
    "own-polar": ("+proj=stere +lat_0=-90 +lat_ts=-60 +lon_0=10 +datum=WGS84", (40, -80)),
}
GEOTIFF_SYSTEMS = {
    "grads": ("EPSG:4807", (2, 50)),
    "clarke-feet": ("EPSG:2314", (-61, 10.5)),
    "south-up": ("EPSG:2053", (29, -26)),
    "swiss": ("EPSG:2056", (8, 47)),
    "krovak": ("EPSG:5514", (15, 50)),
    "northing-first": ("EPSG:3035", (25, 68)),
    "withdrawn-code": ("EPSG:32662", (10, 60)),
    "new-zealand": ("EPSG:27200", (175, -40)),
    "moon-pole": ("IAU_2015:30135", (30, -70)),
    "mollweide": ("ESRI:54009", (2, 60)),
    "sinusoidal": ("ESRI:54008", (8, 50)),
    "robinson": ("ESRI:54030", (2, 52)),
    "local-feet": ('LOCAL_CS["mine",UNIT["foot",0.3048]]', (5000, 5000)),
    "own-utm": ("+proj=utm +zone=30 +ellps=intl +units=ft", (9, 45)),
    "own-unit": ("+proj=merc +lat_ts=30 +datum=WGS84 +to_meter=2.5", (9, 45)),
    "own-oblique": ("+proj=omerc +lat_0=40 +lonc=10 +alpha=30 +gamma=20 +k=0.9 +datum=WGS84", (9, 45)),
    "own-one-parallel": ("+proj=lcc +lat_1=20 +lat_0=20 +k_0=0.9 +datum=WGS84", (9, 45)),
    **{
        f"own-{name}": (f"+proj={name} +lat_0=30 +lon_0=8 +y_0=1e5 {more} +datum=WGS84", (9, 45))
        for name, more in [
            *[(name, "+k=0.9") for name in ["tmerc", "stere", "sterea"]],
            *[(name, "+lat_1=10 +lat_2=30") for name in ["aea", "eqdc"]],
            *[(name, "") for name in ["laea", "aeqd", "cass", "ortho", "poly", "mill", "eqc"]],
        ]
    },
}


def systems():
    for name, (crs, place) in (SYSTEMS | GEOTIFF_SYSTEMS).items():
        expect_as_gdal(write(f"{name}.tif", crs, place))
    for name, (crs, place) in SYSTEMS.items():
        expect_as_gdal(write(f"{name}.asc", crs, place))
    expect_as_gdal(write("esri-keys.tif", "EPSG:3857", (10, 60), geotiff_keys_flavor="esri_pe"))
    expect_as_gdal(write("points.tif", "EPSG:4326", edit=lambda raster: raster.update_tags(AREA_OR_POINT="Point")))
    expect_as_gdal(write("picture.png", "EPSG:3857", (10, 60), dtype="uint16", edit=pack))
    tifffile.imwrite("world.tif", HEIGHTS)
    Path("world.tfw").write_text("20\n0\n0\n-10\n500000\n5000000\n")
    expect("world.tif", HEIGHTS, [20, 10])
    Path(write("arcinfo.asc")).with_suffix(".prj").write_text("Projection UTM\nZone 10\nZunits FEET\nUnits METERS\n")
    expect("arcinfo.asc", HEIGHTS * 1200 / 3937, [30, 30])
    expect_refusal(write("sheared.tif", "ESRI:54008", (100, 50)), "sinu", "shears")
    expect_refusal(write("grinten.tif", "ESRI:54029"), "method 25", "spacing")
    expect_refusal(write("winkel.asc", "ESRI:54042"), "Winkel_Tripel")


def netcdf(file, x, y, values=HEIGHTS, dtype="f4", mapping=None, axes=({}, {}), options=None, **attributes):
    """`y` and `values` have the north first. Gives the values as netCDF4 reads them."""
    with netCDF4.Dataset(file, "w", format="NETCDF4" if options else "NETCDF3_CLASSIC") as data:
        for name, centers, marks in zip("xy", [x, y], axes, strict=True):
            data.createDimension(name, len(centers))
            data.createVariable(name, centers.dtype, name).setncatts(marks)
            data[name][:] = centers
        data.createVariable("z", dtype, ("y", "x"), **(options or {}))[:] = values
        data["z"].setncatts(attributes)
        if mapping:
            data.createVariable("crs", "i4").setncatts(mapping)
            data["z"].grid_mapping = "crs"
        return data["z"][:]


def netcdf_systems():
    for name, (crs, place) in [*SYSTEMS.items(), ("depth", ("EPSG:2227+6358", (-122, 37.5)))]:
        transform, crs = placed(crs, place), pyproj.CRS(crs)
        x = transform.c + transform.a * (np.arange(COLUMNS) + 0.5)
        y = transform.f + transform.e * (np.arange(ROWS) + 0.5)
        spacing = ground_spacing(crs, np.array([x.mean(), y.mean()]), [transform.a] * 2)
        version = "WKT1_GDAL" if name in ["web-mercator", "state-plane", "antarctic"] else "WKT2_2019"
        mappings = {"wkt": {"crs_wkt": crs.to_wkt(version)}}
        if name in ["mercator", "equal-area", "albers", "antarctic", "mars"]:
            mappings["cf"] = {key: value for key, value in crs.to_cf().items() if key != "crs_wkt"}
        for kind, mapping in mappings.items():
            file = f"{name}-{kind}.nc"
            expect(file, netcdf(file, x, y, mapping=mapping) * meters_upward(crs), spacing)
    rasterio.shutil.copy("compound-feet.tif", "gdal.nc", driver="netCDF")
    expect_as_gdal("gdal.nc")
    netcdf("unknown.nc", x, y, mapping={"grid_mapping_name": "vertical_perspective"})
    expect_refusal("unknown.nc", "vertical_perspective")


def netcdf_values():
    axes = ({"units": "degrees_east"}, {"units": "degrees_north"})

    def add(file, x=None, factor=1, **keys):
        x = 8 + np.arange(COLUMNS) / 3600 if x is None else x
        y = 46 - np.arange(ROWS) / 100
        steps = [np.ptp(np.unwrap(x.astype(float), period=360)) / (COLUMNS - 1), 0.01]
        spacing = ground_spacing(pyproj.CRS(4326), [0, y.mean()], steps)
        expect(file, netcdf(file, x, y, axes=axes, **keys) * factor, spacing)

    add("single.nc", np.float32(150 + np.arange(COLUMNS) / 3600))
    add("date-line.nc", (np.arange(COLUMNS) / 100 + 359.9) % 360 - 180)
    add("date-line-at-once.nc", (np.arange(COLUMNS) / 100 + 359.995) % 360 - 180)
    add("greenwich.nc", (np.arange(COLUMNS) / 100 - 0.1) % 360)
    add("range.nc", dtype="i2", valid_range=np.int16([30, 100]), scale_factor=0.5)
    add("min-max.nc", valid_min=np.float32(30), valid_max=np.float32(100))
    add("depth.nc", factor=-1, standard_name="sea_floor_depth_below_geoid")
    add("depth-upward.nc", standard_name="sea_floor_depth_below_geoid", positive="up")
    add("zstd.nc", options={"compression": "zstd"})


def hdf5():
    def add(file, libver=None, **options):
        with h5py.File(file, "w", libver=libver) as data:
            z = data.create_dataset("z", data=HEIGHTS[::-1], chunks=(8, 16), **options)
            for axis, name in enumerate("yx"):
                data[name] = 1000 + 30.0 * np.arange(z.shape[axis])
                data[name].make_scale(name)
                z.dims[axis].attach_scale(data[name])
        return file

    expect(add("lzf.h5", compression="lzf", shuffle=True), HEIGHTS, [30, 30])
    expect(add("zstd.h5", fletcher32=True, **hdf5plugin.Zstd()), HEIGHTS, [30, 30])
    expect_refusal(add("blosc.h5", **hdf5plugin.Blosc()), "blosc", "32001")
    # Whether this is too new depends on the library that halite was built with.
    expect(add("latest.h5", "latest", compression="gzip"), HEIGHTS, [30, 30])
    flavors[-1]["or_refusal"] = ["newer format"]


for group in [codecs, damage, no_data, heights, systems, netcdf_systems, netcdf_values, hdf5]:
    group()
print(json.dumps(flavors))
