// The kernels with a thread for each sample: the stages around cuFFT, the tables of transmissions, the projection and the block means.
#include "xray/path.cuh"

// Some of a rank's lines, copied out one after another, each padded to `pitch`.
struct Batch {
    complex* values;
    unsigned first, pitch;

    INLINE unsigned line() const { return first + blockIdx.y; }
    INLINE unsigned index() const { return blockIdx.x * blockDim.x + threadIdx.x; }
    INLINE complex& sample() const { return values[u64(blockIdx.y) * pitch + index()]; }
};

extern "C" __global__ void gather(const Batch batch, const Lines lines, const complex* from) {
    const unsigned i = batch.index();
    if (i < batch.pitch) batch.sample() = i < lines.length ? from[lines.place(batch.line(), i)] : complex{};
}

extern "C" __global__ void scatter(const Batch batch, const Lines lines, complex* to, unsigned transposes) {
    const unsigned i = batch.index();
    if (i < lines.length) to[transposes ? lines.transposed_place(batch.line(), i) : lines.place(batch.line(), i)] = batch.sample();
}

extern "C" __global__ void filter(const Batch batch, const complex* factors) {
    if (batch.index() < batch.pitch) batch.sample() = batch.sample() * factors[batch.index()];
}

// On columns of a plane that is transformed along both axes.
extern "C" __global__ void propagate_both(const Batch batch, const Lines lines, const Scene scene, double distance) {
    if (batch.index() >= lines.length) return;
    batch.sample() = batch.sample() * exact_transfer(scene, distance, lines.first + batch.line(), batch.index());
}

// It also clears the padding, for the next convolution.
extern "C" __global__ void transmit(const Batch batch, const Lines lines, const Scene scene, const Screen screen) {
    const unsigned line = batch.line(), i = batch.index(), first = i - threadIdx.x;
    const Bounds bounds = lines.bounds(scene.window, {line, first}, {line, first + blockDim.x - 1}, screen.span[0], screen.span[1]);
    const Nearby nearby = find_nearby(scene, screen.first, first < lines.length ? screen.count : 0, bounds);
    if (i >= batch.pitch) return;
    complex factor = {};
    if (i < lines.length) {
        factor = transmission(scene, screen, nearby, lines.x(scene.window, line, i), lines.y(scene.window, line, i));
        if (screen.damping_along) factor = screen.damping_across[lines.first + line] * screen.damping_along[i] * factor;
    }
    batch.sample() = batch.sample() * factor;
}

// The slices of a table of transmissions. The twin of src/models/xray/cuda/screens.rs.
struct Ahead {
    Footprint footprints[2];
    u64 pitch, first_slice, first_along, alternates;
};

// exp(-k S) of each slice alone, its background included. A block has a tile of samples, with x along its warps, so that
// they read neighboring voxels whichever way the lines run.
extern "C" __global__ void screens_ahead(complex* to, const Ahead ahead, const Scene scene, const unsigned* list_starts, u64 run_length) {
    const Window& window = scene.window;
    const u64 slice = ahead.first_slice + blockIdx.y, run = ONE_BODY ? 0 : slice / run_length;
    const bool along_y = (ahead.first_along + blockIdx.y * ahead.alternates) % 2;
    const Footprint footprint = along_y ? ahead.footprints[1] : ahead.footprints[0];
    const unsigned tiles = max((footprint.counts[0] + blockDim.x - 1) / blockDim.x, 1u);
    const unsigned left = blockIdx.x % tiles * blockDim.x, bottom = blockIdx.x / tiles * blockDim.y;
    if (bottom >= footprint.counts[1]) return;
    const auto x = [&](double column) { return window.position(0, footprint.first[0] + column); };
    const auto y = [&](double row) { return window.position(1, footprint.first[1] + row); };
    const Bounds tile = {{x(left - 0.5), y(bottom - 0.5), window.depth(slice)},
                         {x(left + blockDim.x - 0.5), y(bottom + blockDim.y - 0.5), window.depth(slice + 1)}};
    const Nearby nearby = find_nearby(scene, list_starts[run], list_starts[run + 1] - list_starts[run], tile);
    const unsigned column = left + threadIdx.x, row = bottom + threadIdx.y;
    if (column >= footprint.counts[0] || row >= footprint.counts[1]) return;
    double2 sum = path(scene, nearby, x(column), y(row), tile.low[2], tile.high[2]);
    add(sum, window.thickness, {scene.background[0], scene.background[1]});
    const u64 place = along_y ? u64(column) * footprint.counts[1] + row : u64(row) * footprint.counts[0] + column;
    to[blockIdx.y * ahead.pitch + place] = exponential(-scene.k * sum.x, -scene.k * sum.y);
}

// k times the path integral through the whole grid, along rows.
extern "C" __global__ void project(complex* to, const Lines lines, const Scene scene, const unsigned* list_starts, u64 run_length) {
    const Window& window = scene.window;
    const unsigned i = blockIdx.y * blockDim.x + threadIdx.x, line = blockIdx.x;
    for (unsigned column = i, start = i - threadIdx.x; start < lines.length; column += gridDim.y * blockDim.x, start = column - threadIdx.x) {
        double2 sum = {0, 0};
        for (u64 first = 0, run = 0; first < window.slices; first += run_length, run++) {
            const u64 end = min(first + run_length, window.slices);
            const Bounds bounds = lines.bounds(window, {line, start}, {line, start + blockDim.x - 1}, window.depth(first), window.depth(end));
            const Nearby nearby = find_nearby(scene, list_starts[run], list_starts[run + 1] - list_starts[run], bounds);
            // Only midpoints make the sum depend on the slices.
            bool varies = false;
            double low = 1e308, high = -1e308;
            for (unsigned n = 0; SAMPLES && VARIES && n < nearby.count; n++) {
                const Body& body = scene.body(ONE_BODY ? 0 : nearby.numbers[n]);
                varies |= body.varies != 0, low = fmin(low, body.bounds[2][0]), high = fmax(high, body.bounds[2][1]);
            }
            auto slice_at = [&](double z) { return fmin(fmax((z - window.entry) / window.thickness, double(first)), double(end)); };
            const u64 stride = varies ? 1 : end - first, stop = varies ? u64(ceil(slice_at(high))) : end;
            for (u64 slice = varies ? u64(slice_at(low)) : first; slice < stop; slice += stride) {
                const double2 part = path(scene, nearby, lines.x(window, line, column), lines.y(window, line, column),
                                          window.depth(slice), window.depth(slice + stride));
                sum.x += part.x, sum.y += part.y;
            }
        }
        if (column < lines.length) to[lines.place(line, column)] = {real(scene.k * sum.x), real(scene.k * sum.y)};
    }
}

// The means of Re u, Im u and |u|^2 over blocks of `block_along` samples of `block_across` lines.
extern "C" __global__ void block_means(const complex* from, const Lines lines, unsigned block_along, unsigned block_across, real* means) {
    const unsigned width = (lines.length + block_along - 1) / block_along;
    const u64 coarse = u64(blockIdx.x) * blockDim.x + threadIdx.x;
    const unsigned first_line = coarse / width * block_across, first = coarse % width * block_along;
    if (coarse / width * block_across >= lines.count) return;
    const unsigned end_line = min(first_line + block_across, lines.count), end = min(first + block_along, lines.length);
    double re = 0, im = 0, intensity = 0;
    for (unsigned line = first_line; line < end_line; line++) {
        for (unsigned i = first; i < end; i++) {
            const complex u = from[lines.place(line, i)];
            re += u.x, im += u.y, intensity += double(u.x) * u.x + double(u.y) * u.y;
        }
    }
    const double count = double(end_line - first_line) * (end - first);
    means[3 * coarse] = re / count, means[3 * coarse + 1] = im / count, means[3 * coarse + 2] = intensity / count;
}
