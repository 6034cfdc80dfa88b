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

constexpr int IN_FLIGHT = 4;

struct alignas(16) Wide {
    u64 halves[2];
};

// The host cuts boxes so small that the divisions are 32 bits wide.
template <class Unit>
__device__ __forceinline__ void copy_box(const BoxCopy& box) {
    const unsigned width = box.size[0] / sizeof(Unit), rows = box.size[1], units = width * rows * unsigned(box.size[2]);
    const auto place = [&](const View& view, unsigned unit) {
        const unsigned row = unit / width;
        return reinterpret_cast<Unit*>(view.start + row / rows * view.plane + row % rows * view.row) + unit % width;
    };
    const unsigned chunk = blockDim.x * IN_FLIGHT;
    for (unsigned first = blockIdx.x * chunk + threadIdx.x; first < units; first += gridDim.x * chunk) {
        // All loads go out before the first store, which the compiler must assume to change them.
        Unit values[IN_FLIGHT];
#pragma unroll
        for (int n = 0; n < IN_FLIGHT; n++)
            if (const unsigned unit = first + n * blockDim.x; unit < units) values[n] = *place(box.from, unit);
#pragma unroll
        for (int n = 0; n < IN_FLIGHT; n++)
            if (const unsigned unit = first + n * blockDim.x; unit < units) *place(box.to, unit) = values[n];
    }
}

// blockIdx.y strides over the boxes, which are in bytes along x. Each goes in the widest units that it is aligned to.
extern "C" __global__ void copy_boxes(const unsigned char* source, unsigned char* target, const BoxCopy* __restrict__ boxes, unsigned count) {
    for (unsigned b = blockIdx.y; b < count; b += gridDim.y) {
        BoxCopy box = boxes[b];
        box.from.start += reinterpret_cast<u64>(source);
        box.to.start += reinterpret_cast<u64>(target);
        const auto offsets = [](const View& view) { return view.start | view.row | view.plane; };
        const u64 all = offsets(box.from) | offsets(box.to) | box.size[0];
        if (all % sizeof(Wide) == 0) copy_box<Wide>(box);
        else if (all % sizeof(u64) == 0) copy_box<u64>(box);
        else copy_box<unsigned>(box);
    }
}
