// Any pass, with a thread for each cell. The host cuts the block into pieces, and launches a piece's jobs in turn.
// The earlier jobs leave stages in a scratch buffer, with their rims and ghosts, and the last gives the outputs.
// The host defines PEAKS; a bit for each axis in WRAPPED and in WALLED; and PlaneOffset, which can count a plane's values.
// The twin of src/models/equations/cuda/plain.rs.
#include "equations/pass.cuh"

struct Job {
    // The cells to compute, and those that the scratch buffer holds of each stage.
    Tile cells, held;
    int number;
    // How many planes a thread takes, one after another.
    int planes;
    real* scratch;
    u64* peaks;

    // Where a cell lies in a stage, and how much further on its neighbor does.
    __device__ int place(int i, int j, int k) const { return further(i - held.x0, j - held.y0, k - held.z0); }
    __device__ int further(int i, int j, int k) const { return (k * (held.y1 - held.y0) + j) * (held.x1 - held.x0) + i; }
    __device__ real* stage(int number) const { return scratch + i64(number) * further(0, 0, held.z1 - held.z0); }
};

// Where local cell i is stored along an axis. For a ghost that is its image.
template <int AXIS> __device__ inline unsigned slot_of(const Axis& axis, int i) {
    if (WRAPPED >> AXIS & 1) return SHORT_AXES ? wrapped(i, axis.cells) : wrapped_once(i, axis.cells);
    return (WALLED >> AXIS & 1 ? image_of(axis, i) : i) + axis.halo;
}

__device__ inline PlaneOffset in_plane(const Block& b, int i, int j) { return PlaneOffset(slot_of<1>(b.y, j)) * b.x.stored() + slot_of<0>(b.x, i); }
__device__ inline real* plane_of(const Block& b, real* array, int k) { return kept(array + u64(slot_of<2>(b.z, k)) * PlaneOffset(b.plane_size())); }

// Without its sign, a number orders as its bits do, and NaN comes last. A peak seldom rises, so few threads write.
__device__ inline void raise_peak(u64& peak, double value) {
    const u64 bits = u64(__double_as_longlong(value)) << 1 >> 1;
    if (bits > *static_cast<volatile u64*>(&peak)) atomicMax(&peak, bits);
}

// Defines compute(a, numbers, job, peaks, i, j, first, end).
#include "equations/printed.cuh"

extern "C" __global__ void __launch_bounds__(256) pass(Arguments a, Numbers numbers, Job job) {
    __shared__ u64 peaks[PEAKS ? PEAKS : 1];
    const int thread = threadIdx.y * blockDim.x + threadIdx.x, threads = blockDim.x * blockDim.y;
    for (int n = thread; n < PEAKS; n += threads) peaks[n] = 0;
    if (PEAKS) __syncthreads();

    const Tile& cells = job.cells;
    const unsigned along_x = (cells.x1 - cells.x0 + blockDim.x - 1) / blockDim.x, along_y = (cells.y1 - cells.y0 + blockDim.y - 1) / blockDim.y;
    const int i = cells.x0 + blockIdx.x % along_x * blockDim.x + threadIdx.x;
    const int j = cells.y0 + blockIdx.x / along_x % along_y * blockDim.y + threadIdx.y;
    const int first = cells.z0 + blockIdx.x / along_x / along_y * job.planes, end = min(first + job.planes, cells.z1);
    if (i < cells.x1 && j < cells.y1) compute(a, numbers, job, peaks, i, j, first, end);

    if (PEAKS) __syncthreads();
    for (int n = thread; n < PEAKS; n += threads)
        if (peaks[n]) atomicMax(job.peaks + n, peaks[n]);
}
