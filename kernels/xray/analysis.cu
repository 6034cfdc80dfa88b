// The steps of the analysis's sweeps, and the views of a plane. The twin of src/models/xray/sweep.rs and cpu/sweeps.rs.
// Nothing here depends on the case, so it is compiled once for each precision.
#include "cell_hash.cuh"
#include "xray/window.cuh"

// Some of a rank's lines, one after another and `pitch` apart.
struct Bundle {
    complex* values;
    unsigned first, count, pitch;

    INLINE complex& at(unsigned line, unsigned i) const { return values[u64(line) * pitch + i]; }
};

// `count` entries of a line of `length`, from `first` on and around its end.
struct Crop {
    unsigned length, first, count;

    INLINE unsigned entry(unsigned n) const { return first + n < length ? first + n : first + n - length; }
};

struct Transfer {
    double k, distance, scale;
    u64 lengths[2];
    double spacing[2], limits[3];
    u64 first_column;
};

struct View {
    double weights[5];

    INLINE double of(complex sample) const {
        const double re = sample.x, im = sample.y;
        if (weights[3] != 0) return weights[3] * atan2(im, re);
        return weights[4] + weights[0] * re + weights[1] * im + weights[2] * (re * re + im * im);
    }
};

struct LineSums {
    double inside, outside;
    u64 hash;
};

// This thread's line and its place in that, where each line has `width` threads.
struct Place {
    unsigned line, i;

    INLINE explicit Place(unsigned width) {
        const u64 thread = u64(blockIdx.x) * blockDim.x + threadIdx.x;
        // A division of 64 bits is slow, and only the largest planes need one.
        line = thread >> 32 ? unsigned(thread / width) : unsigned(thread) / width;
        i = unsigned(thread) - line * width;
    }
};

// Puts each line of `from`, less that of `less`, at `own`. What follows is zeros, or blends of two of its samples.
extern "C" __global__ void load_lines(const Bundle to, const Lines lines, const complex* from, const complex* less, const Crop own,
                                      const complex* continuation, unsigned guard) {
    const Place place(to.pitch);
    if (place.line >= to.count) return;
    const auto sample = [&](unsigned i) {
        const u64 stored = lines.place(to.first + place.line, i);
        return less ? from[stored] - less[stored] : from[stored];
    };
    const unsigned i = place.i - own.first;
    complex value = {};
    if (i < own.count) value = sample(i);
    else if (continuation && place.i < own.length) {
        const complex* factors = continuation + 2 * (i - own.count);
        value = factors[0] * sample(own.count - 1 - guard) + factors[1] * sample(guard);
    }
    to.at(place.line, place.i) = value;
}

// Joins R transforms of length `done` into one. Swapping the parts before and after makes the transform an inverse one.
template <int R> INLINE void join(const Bundle& from, complex* to, const complex* roots, unsigned done, bool is_inverse) {
    const unsigned groups = from.pitch / R;
    const Place place(groups);
    if (place.line >= from.count) return;
    const unsigned frequency = place.i % done, turn = frequency * (groups / done);
    const auto swapped = [&](complex value) { return is_inverse ? complex{value.y, value.x} : value; };
    complex v[R];
    unroll<R>([&](auto r) { v[r.value] = swapped(from.at(place.line, place.i + r.value * groups)); });
    if (done > 1) unroll<R, 1>([&](auto r) { v[r.value] = v[r.value] * roots[r.value * turn]; });
    dft<-1>(v, Twiddle<0>{});
    to += u64(place.line) * from.pitch + (place.i - frequency) * R + frequency;
    unroll<R>([&](auto r) { to[r.value * done] = swapped(v[r.value]); });
}

// One stage of Stockham's transform over the whole pitch. `roots` are exp(-2 pi i n / pitch).
extern "C" __global__ void fourier_stage(const Bundle from, complex* to, const complex* __restrict__ roots, unsigned radix, unsigned done,
                                         bool is_inverse) {
    switch (radix) {
        case 2: return join<2>(from, to, roots, done, is_inverse);
        case 3: return join<3>(from, to, roots, done, is_inverse);
        case 4: return join<4>(from, to, roots, done, is_inverse);
        case 5: return join<5>(from, to, roots, done, is_inverse);
        case 6: return join<6>(from, to, roots, done, is_inverse);
        case 7: return join<7>(from, to, roots, done, is_inverse);
        case 8: return join<8>(from, to, roots, done, is_inverse);
        case 10: return join<10>(from, to, roots, done, is_inverse);
        case 16: return join<16>(from, to, roots, done, is_inverse);
    }
}

// By `count` factors or their conjugates, and by 0 beyond them.
extern "C" __global__ void multiply(const Bundle bundle, const complex* factors, unsigned count, bool conjugates) {
    const Place place(bundle.pitch);
    if (place.line >= bundle.count) return;
    complex& sample = bundle.at(place.line, place.i);
    if (place.i >= count) sample = {};
    else sample = sample * complex{factors[place.i].x, conjugates ? -factors[place.i].y : factors[place.i].y};
}

// On columns of a plane that is transformed along both axes.
extern "C" __global__ void transfer_columns(const Bundle bundle, const Transfer transfer, unsigned first_line) {
    const Place place(bundle.pitch);
    if (place.line >= bundle.count || place.i >= transfer.lengths[1]) return;
    const u64 column = transfer.first_column + first_line + bundle.first + place.line;
    const double qx = wavenumber(column, transfer.lengths[0], transfer.spacing[0]);
    const double qy = wavenumber(place.i, transfer.lengths[1], transfer.spacing[1]), square = qx * qx + qy * qy;
    const double(&limits)[3] = transfer.limits;
    const bool is_dropped = fabs(qx) > limits[0] || fabs(qy) > limits[1] || square > limits[2] * limits[2];
    complex& sample = bundle.at(place.line, place.i);
    sample = is_dropped ? complex{} : real(transfer.scale) * exact_transfer(transfer.k, transfer.distance, square) * sample;
}

extern "C" __global__ void bin_lines(const Bundle from, complex* to, const Crop kept, const unsigned* starts, const double* weights,
                                     unsigned band) {
    const Place place(kept.count);
    if (place.line >= from.count) return;
    const Crop cells = {kept.length, starts[place.i], band};
    double re = 0, im = 0;
    for (unsigned n = 0; n < band; n++) {
        const complex sample = from.at(place.line, cells.entry(n));
        const double weight = weights[u64(place.i) * band + n];
        re += weight * sample.x, im += weight * sample.y;
    }
    to[u64(place.line) * from.pitch + place.i] = {real(re), real(im)};
}

extern "C" __global__ void store_lines(const Bundle from, const Crop kept, const Lines lines, complex* to, bool transposes, bool adds) {
    const Place place(kept.count);
    if (place.line >= from.count) return;
    const unsigned line = from.first + place.line;
    const complex value = from.at(place.line, kept.entry(place.i));
    complex& stored = to[transposes ? lines.transposed_place(line, place.i) : lines.place(line, place.i)];
    stored = adds ? stored + value : value;
}

// Entry by entry, each with a value for all of the rank's `lines`. Neighboring threads take neighboring lines.
extern "C" __global__ void store_reals(const Bundle from, const Crop kept, const View view, double* to, unsigned lines) {
    const Place across(from.count);
    const unsigned entry = across.line, line = across.i;
    if (entry < kept.count) to[u64(entry) * lines + from.first + line] = view.of(from.at(line, kept.entry(entry)));
}

// A block has one line, and a power of two of threads. The order of its sums depends only on the line's length.
extern "C" __global__ void sum_lines(const Bundle from, const Crop band, u64 first_place, LineSums* to) {
    __shared__ LineSums parts[256];
    const unsigned line = from.first + blockIdx.x;
    LineSums own = {0, 0, 0};
    for (unsigned i = threadIdx.x; i < band.length; i += blockDim.x) {
        const double re = from.at(blockIdx.x, i).x, im = from.at(blockIdx.x, i).y;
        const u64 place = 2 * (first_place + u64(line) * band.length + i);
        if (i - band.first < band.count) own.inside += re * re + im * im;
        else own.outside += re * re + im * im;
        own.hash += cell_hash(re, place) + cell_hash(im, place + 1);
    }
    for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
        if (threadIdx.x >= half && threadIdx.x < 2 * half) parts[threadIdx.x] = own;
        __syncthreads();
        if (threadIdx.x >= half) continue;
        const LineSums other = parts[threadIdx.x + half];
        own = {own.inside + other.inside, own.outside + other.outside, own.hash + other.hash};
    }
    if (threadIdx.x == 0) to[line] = own;
}

// `profiles` has one along x, and then one along y.
extern "C" __global__ void fill_rows(const Lines lines, const double2* profiles, complex* to) {
    const Place place(lines.length);
    if (place.line >= lines.count) return;
    const double2 x = profiles[place.i], y = profiles[lines.length + lines.first + place.line];
    to[lines.place(place.line, place.i)] = {real(x.x * y.x - x.y * y.y), real(x.x * y.y + x.y * y.x)};
}

// A view of each sample of some rows, or both its parts if it `is_whole`.
extern "C" __global__ void view_rows(const Lines lines, const complex* from, const Crop rows, const View view, bool is_whole, double* to) {
    const Place place(lines.length);
    if (place.line >= rows.count) return;
    const complex sample = from[lines.place(rows.first + place.line, place.i)];
    const u64 n = u64(place.line) * lines.length + place.i;
    if (is_whole) to[2 * n] = sample.x, to[2 * n + 1] = sample.y;
    else to[n] = view.of(sample);
}

// `to` points at one part of a plane's first sample.
extern "C" __global__ void accumulate(const Lines lines, const complex* from, const View view, real* to) {
    const Place place(lines.length);
    if (place.line >= lines.count) return;
    const u64 stored = lines.place(place.line, place.i);
    to[2 * stored] = real(to[2 * stored] + view.of(from[stored]));
}
