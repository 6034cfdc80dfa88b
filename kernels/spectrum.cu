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

extern "C" __global__ void mix(const double2* from, double2* to, unsigned width, unsigned samples, const Tap* taps, unsigned terms) {
    const unsigned n = thread_number() / width, lane = thread_number() % width;
    if (n >= samples) return;
    auto term = [&](const Tap& tap) { return from[tap.sample * width + lane] * double2{tap.re, tap.im}; };
    const double2 sum = term(taps[terms * n]);
    to[thread_number()] = terms == 1 ? sum : sum + term(taps[2 * n + 1]);
}

// A thread makes four samples.
extern "C" __global__ void four_point_stage(const double2* __restrict__ from, double2* __restrict__ to, unsigned width, unsigned length,
                                            unsigned, unsigned done, const double2* __restrict__ roots) {
    const unsigned gap = length / 4 * width, run = done * width, n = thread_number();
    if (n >= gap) return;
    const unsigned group = n / run, turn = group * done;
    const double2 a = from[n], b = from[n + gap], c = from[n + 2 * gap], d = from[n + 3 * gap];
    const double2 even = a + c, odd = a - c, across = b - d, other = b + d, quarter = {across.y, -across.x};
    to += n + 3 * group * run;
    to[0] = even + other;
    to[run] = (odd + quarter) * roots[turn];
    to[2 * run] = (even - other) * roots[2 * turn];
    to[3 * run] = (odd - quarter) * roots[3 * turn];
}

// Of any radix. A thread makes one sample.
extern "C" __global__ void stage(const double2* __restrict__ from, double2* __restrict__ to, unsigned width, unsigned length,
                                 unsigned radix, unsigned done, const double2* __restrict__ roots) {
    const unsigned gap = length / radix, run = done * width, n = thread_number();
    if (n >= length * width) return;
    const unsigned group = n / run / radix, mode = n / run % radix;
    from += group * run + n % run;
    double2 sum = from[0];
    for (unsigned term = 1, power = 0; term < radix; term++) {
        power = power + mode < radix ? power + mode : power + mode - radix;
        sum = sum + from[term * gap * width] * roots[power * gap];
    }
    to[n] = sum * roots[mode * group * done];
}
