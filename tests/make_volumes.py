"""Writes one volume of labels into the current folder, as .npy and as programs for pictures save it."""

from pathlib import Path

import h5py
import numpy as np
import tifffile
from PIL import Image

volume = np.random.default_rng(1).integers(0, 2, (12, 6, 11), dtype=np.uint8)
np.save("volume.npy", volume)
np.save("four.npy", volume[:4])
np.save("movie.npy", volume.reshape(3, 4, 6, 11))
np.save("picture.npy", volume[0, ::-1])


def indexed(labels):
    picture = Image.fromarray(labels)
    picture.putpalette([255, 0, 0, 9, 9, 9])
    return picture


tifffile.imwrite("volume.tif", volume, compression="zlib", rowsperstrip=4)
tifffile.imwrite("boolean.tif", volume.astype(bool))
tifffile.imwrite("imagej.tif", volume, imagej=True)
tifffile.imwrite("imagej-large.tif", volume.astype(">u2"), imagej=True, truncate=True, byteorder=">")
tifffile.imwrite("ome.tif", volume.astype(np.float32), ome=True, metadata={"axes": "ZYX"})
tifffile.imwrite("four.tif", volume[:4], photometric="rgb", planarconfig="separate")
tifffile.imwrite("movie.tif", volume.reshape(3, 4, 6, 11), imagej=True, metadata={"axes": "TZYX"})
tifffile.imwrite("channels.tif", volume.reshape(6, 2, 6, 11), imagej=True, metadata={"axes": "ZCYX"})
for axes in ["ZCYX", "ZTYX"]:
    tifffile.imwrite(f"{axes}.tif", volume.reshape(3, 4, 6, 11), photometric="minisblack", metadata={"axes": axes})
with tifffile.TiffWriter("samples.ome.tif") as samples:
    for sample in volume.reshape(2, 6, 6, 11):
        samples.write(sample, metadata={"axes": "ZYX"})
tifffile.imwrite("volumetric.tif", volume, volumetric=True, tile=(16, 16, 16))
with h5py.File("one-channel.h5", "w") as segmented:
    segmented["exported_data"] = volume[..., None]
for name, source in [("virtual.h5", "one-channel.h5"), ("orphan.h5", "absent.h5")]:
    layout = h5py.VirtualLayout(volume.shape, volume.dtype)
    layout[:] = h5py.VirtualSource(source, "exported_data", (*volume.shape, 1))[..., 0]
    with h5py.File(name, "w") as virtual:
        virtual.create_virtual_dataset("labels", layout)
pages = [Image.fromarray(page.astype(bool)) for page in volume]
pages[0].save("fax.tif", save_all=True, append_images=pages[1:], compression="group4")

for folder in ["tiffs", "pngs", "mixed", "preview", "gap", "uneven", "volumes"]:
    Path(folder).mkdir()
for z, page in enumerate(volume):
    tifffile.imwrite(f"tiffs/scan2_{z:04}.tif", page)
    tifffile.imwrite(f"preview/rec{z:04}.tif", page)
    indexed(page).save(f"pngs/{z + 1}.png")
    pages[z].save(f"mixed/z{5 * z}_c0.png")
    Image.fromarray(1 - page).save(f"mixed/z{5 * z}_c1.png")
    tifffile.imwrite(f"gap/{z + (z > 6)}.tif", page)
    tifffile.imwrite(f"uneven/{z}.tif", page[:, : 10 if z == 9 else 11])
tifffile.imwrite("preview/rec_spr.tif", volume[:, 0])
Path("tiffs/scan2.log").write_text("Notes of the scanner")
for time, frame in enumerate(volume.reshape(3, 4, 6, 11)):
    tifffile.imwrite(f"volumes/t{time}.tif", frame, photometric="minisblack")

tifffile.imwrite("picture-boolean.tif", volume[0].astype(bool))
pages[0].save("picture-bits.png")
for extension in ["png", "tif"]:
    indexed(volume[0]).save(f"picture-indexed.{extension}")
Image.fromarray(volume[0]).convert("RGB").save("picture-gray.tif")
indexed(volume[0]).convert("RGB").save("picture-colors.tif")
