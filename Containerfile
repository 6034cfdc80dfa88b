# halite with Debian's Open MPI and HDF5, built by the same script as on any machine.
#
#   podman build --tag halite .
#   podman run --rm --volume "$PWD:/case" halite run melt.toml
#
# For a GPU, add `--device nvidia.com/gpu=all`, or run it with `apptainer --nv`. Across nodes, the MPI inside must
# suit the site's launcher and network, so prefer a build against the site's modules there.
FROM rust:1-bookworm AS build
COPY . /halite
RUN /halite/scripts/run --out /tmp/trial \
    && apt-get update \
    && apt-get install -y --no-install-recommends python3-pip \
    && pip install --target /opt/cuda nvidia-cuda-nvrtc-cu12 nvidia-cufft-cu12

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends openmpi-bin libhdf5-openmpi-103-1 libhdf5-openmpi-hl-100 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/cuda/nvidia /opt/cuda
COPY --from=build /halite/target/release/halite /usr/local/bin/
ENV LD_LIBRARY_PATH=/opt/cuda/cuda_nvrtc/lib:/opt/cuda/cufft/lib:/opt/cuda/nvjitlink/lib
WORKDIR /case
ENTRYPOINT ["halite"]
