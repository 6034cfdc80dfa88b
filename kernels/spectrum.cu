// A batch of lines of a distributed transform. The twin of src/numerics/spectrum/, where its structs are explained.
// A batch lies as [sample][line], so that neighboring threads take neighboring lines. It has under 2^32 values.
#include "block.cuh"

__device__ double2 operator+(double2 a, double2 b) { return {a.x + b.x, a.y + b.y}; }
__device__ double2 operator-(double2 a, double2 b) { return {a.x - b.x, a.y - b.y}; }
__device__ double2 operator*(double2 a, double2 b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }

struct alignas(2 * sizeof(real)) Stored {
    real x, y;
};

struct Packing {
    double center, scale;
    u64 first_mode, first_row, width;
    unsigned fine_bits;
    bool is_complex;
};

struct Batch {
    u64 start, inner, inner_stride, outer_stride, sample_stride, samples, share, lines, per_rank, ranks, rank, first, width;
};

struct Tap {
    u64 sample;
    double re, im;
};

__device__ unsigned thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }

// A thread's sample of the block: where it lies in the field, and where in the batch.
struct Place {
    bool exists;
    unsigned sample, in_batch;
    u64 outer, in_field;

    __device__ Place(const Batch& b) {
        const unsigned samples = b.samples, width = b.width, rank = thread_number() / (samples * width);
        // Threads follow the field's memory, as the batch is in the cache.
        const unsigned n = thread_number() % (samples * width), lane = b.sample_stride == 1 ? n / samples : n % width;
        sample = b.sample_stride == 1 ? n % samples : n / width;
        const u64 line = rank * b.per_rank + b.first + lane;
        exists = rank < b.ranks && b.first + lane < b.per_rank && line < b.lines;
        outer = line / b.inner;
        in_field = b.start + (line - outer * b.inner) * b.inner_stride + outer * b.outer_stride + sample * b.sample_stride;
        in_batch = (rank * unsigned(b.share) + sample) * width + lane;
    }
};

__device__ double2 turn(const Packing& p, const double2* ramp, u64 index, unsigned sample) {
    const bool is_negative = index >= (p.width + 1) / 2;
    const u64 power = (is_negative ? p.width - index : index) * (p.first_row + sample), fine = 1ull << p.fine_bits;
    const double2 turn = ramp[fine + (power >> p.fine_bits)] * ramp[power & (fine - 1)];
    return {turn.x, is_negative ? -turn.y : turn.y};
}

extern "C" __global__ void pack(const real* from, Packing p, const double2* ramp, Batch batch, double2* to) {
    const Place at(batch);
    if (!at.exists) return;
    if (p.is_complex) {
        const Stored stored = reinterpret_cast<const Stored*>(from)[at.in_field];
        const double2 value = {stored.x, stored.y};
        to[at.in_batch] = p.fine_bits ? value * turn(p, ramp, p.first_mode + at.outer, at.sample) : value;
    } else {
        to[at.in_batch] = {(from[at.in_field] - p.center) * p.scale, 0};
    }
}

extern "C" __global__ void unpack(const double2* from, Batch batch, real* to) {
    const Place at(batch);
    if (at.exists) reinterpret_cast<Stored*>(to)[at.in_field] = {real(from[at.in_batch].x), real(from[at.in_batch].y)};
}

struct Stage {
    unsigned radix, done;
};

// A `LineProgram` with one of its exits. Each entry has `length` taps.
struct Transform {
    const Tap *entry_taps, *exit_taps;
    const Stage* stages;
    const double2* roots;
    unsigned length, entries, stage_count, exit_samples, exit_terms;
};

// Some neighboring lines, whose samples lie `pitch` apart.
struct Group {
    double2* values;
    unsigned pitch;
};

// The functions below are called by a whole thread block, for its `lanes` lines.
__device__ void mix(Group from, Group to, unsigned lanes, unsigned samples, const Tap* taps, unsigned terms) {
    for (unsigned place = threadIdx.x; place < samples * lanes; place += blockDim.x) {
        const unsigned n = place / lanes, lane = place % lanes;
        auto term = [&](const Tap& tap) { return from.values[tap.sample * from.pitch + lane] * double2{tap.re, tap.im}; };
        const double2 sum = term(taps[terms * n]);
        to.values[n * to.pitch + lane] = terms == 1 ? sum : sum + term(taps[2 * n + 1]);
    }
}

// A thread makes four samples at a time.
__device__ void four_point_stage(const double2* from, double2* to, unsigned lanes, unsigned done, const Transform& t) {
    const unsigned gap = t.length / 4 * lanes, run = done * lanes;
    for (unsigned n = threadIdx.x; n < gap; n += blockDim.x) {
        const unsigned group = n / run, turn = group * done;
        const double2 a = from[n], b = from[n + gap], c = from[n + 2 * gap], d = from[n + 3 * gap];
        const double2 even = a + c, odd = a - c, across = b - d, other = b + d, quarter = {across.y, -across.x};
        double2* own = to + n + 3 * group * run;
        own[0] = even + other;
        own[run] = (odd + quarter) * t.roots[turn];
        own[2 * run] = (even - other) * t.roots[2 * turn];
        own[3 * run] = (odd - quarter) * t.roots[3 * turn];
    }
}

// A thread makes the `radix` samples of one butterfly at a time.
__device__ void any_stage(const double2* from, double2* to, unsigned lanes, Stage stage, const Transform& t) {
    const unsigned radix = stage.radix, gap = t.length / radix, run = stage.done * lanes;
    for (unsigned n = threadIdx.x; n < gap * lanes; n += blockDim.x) {
        const unsigned group = n / run;
        for (unsigned mode = 0; mode < radix; mode++) {
            double2 sum = from[n];
            for (unsigned term = 1, power = 0; term < radix; term++) {
                power = power + mode < radix ? power + mode : power + mode - radix;
                sum = sum + from[n + term * gap * lanes] * t.roots[power * gap];
            }
            to[n + ((radix - 1) * group + mode) * run] = sum * t.roots[mode * group * stage.done];
        }
    }
}

extern __shared__ double2 on_chip[];

// A thread block takes up to `most_lanes` lines through the whole program, between two copies of them. Those lie in
// shared memory, unless the lines are too long for that and `off_chip` is given.
extern "C" __global__ void __launch_bounds__(1024)
    transform(double2* lines, unsigned width, unsigned most_lanes, Transform t, double2* off_chip) {
    const unsigned first = blockIdx.x * most_lanes, lanes = min(most_lanes, width - first);
    double2* const copies = off_chip ? off_chip + 2 * u64(first) * t.length : on_chip;
    const Group batch = {lines + first, width};
    Group line = batch;
    unsigned turn = 0;
    auto next_copy = [&] { return copies + turn++ % 2 * lanes * t.length; };
    for (unsigned entry = 0; entry < t.entries; entry++) {
        const Group mixed = {next_copy(), lanes};
        mix(line, mixed, lanes, t.length, t.entry_taps + entry * t.length, 1);
        line = mixed;
        __syncthreads();
        for (unsigned n = 0; n < t.stage_count; n++) {
            const Stage stage = t.stages[n];
            double2* const to = next_copy();
            if (stage.radix == 4) four_point_stage(line.values, to, lanes, stage.done, t);
            else any_stage(line.values, to, lanes, stage, t);
            line.values = to;
            __syncthreads();
        }
    }
    mix(line, batch, lanes, t.exit_samples, t.exit_taps, t.exit_terms);
}
