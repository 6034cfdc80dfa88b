// Copies a list of boxes between two arrays: packs, unpacks and local halo copies alike.
#include "block.cuh"

// The twins of the types in src/grid/boxes.rs.
struct View {
    u64 start, row, plane;
};
struct BoxCopy {
    View from, to;
    u64 size[3];
};

// blockIdx.y strides over the boxes. The host cuts them to fewer than 2^31 cells, so that the
// divisions are 32 bits wide.
extern "C" __global__ void copy_boxes(const unsigned char* source, unsigned char* target, const BoxCopy* __restrict__ boxes, unsigned count) {
    const real* from = reinterpret_cast<const real*>(source);
    real* to = reinterpret_cast<real*>(target);
    for (unsigned b = blockIdx.y; b < count; b += gridDim.y) {
        const BoxCopy box = boxes[b];
        const unsigned width = box.size[0], rows = box.size[1], cells = width * rows * unsigned(box.size[2]);
        for (unsigned cell = blockIdx.x * blockDim.x + threadIdx.x; cell < cells; cell += gridDim.x * blockDim.x) {
            const unsigned i = cell % width, j = cell / width % rows, k = cell / width / rows;
            to[box.to.start + k * box.to.plane + j * box.to.row + i] =
                from[box.from.start + k * box.from.plane + j * box.from.row + i];
        }
    }
}
