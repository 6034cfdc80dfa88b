// The grid as the beam sees it, and what vacuum does to a wave. The twin of parts of src/models/xray/physics.rs.
#pragma once
#include "elementary.cuh"
#include "xray/fourier.cuh"

struct Window {
    u64 shape[2];
    double spacing[2], origin[2];
    u64 axes, slices;
    double thickness, entry;

    INLINE double position(int axis, double index) const { return origin[axis] + (index + 0.5) * spacing[axis]; }
    INLINE double depth(u64 slice) const { return entry + double(slice) * thickness; }
};

// A box of space.
struct Bounds {
    double low[3], high[3];
};

// A rank's lines along one axis, as src/models/xray/slabs.rs lays them out.
struct Lines {
    unsigned along, length, share, line_share, tile, first, count;

    INLINE u64 start(unsigned line) const { return u64(line / tile) * tile * share + line % tile; }
    INLINE u64 place(unsigned line, unsigned i) const { return start(line) + u64(i / share) * share * line_share + i % share * tile; }
    INLINE u64 transposed_place(unsigned line, unsigned i) const { return u64(i / tile) * tile * line_share + line * tile + i % tile; }

    INLINE double x(const Window& window, unsigned line, unsigned i) const { return window.position(0, along ? first + line : i); }
    INLINE double y(const Window& window, unsigned line, unsigned i) const { return window.position(1, along ? i : first + line); }

    // The space of the samples from one corner to another, between two z.
    INLINE Bounds bounds(const Window& window, uint2 low, uint2 high, double first_z, double last_z) const {
        const double dx = window.spacing[0] / 2, dy = window.spacing[1] / 2;
        return {{x(window, low.x, low.y) - dx, y(window, low.x, low.y) - dy, first_z},
                {x(window, high.x, high.y) + dx, y(window, high.x, high.y) + dy, last_z}};
    }
};

INLINE double wavenumber(u64 index, u64 length, double spacing) {
    const double mode = index < (length + 1) / 2 ? double(index) : -double(length - index);
    return 2 * twin::PI * mode / (double(length) * spacing);
}

constexpr double factorial(int n) { return n > 1 ? n * factorial(n - 1) : 1; }
template <int N> constexpr double PER_FACTORIAL = 1 / factorial(N);

INLINE complex exponential(double log_size, double phase) {
    // A thin slice changes the wave little. Then a short Taylor series is exact to rounding, in a third of the time.
    if (fabs(log_size) < 1.0 / 16 && fabs(phase) < 1.0 / 16) {
        const double square = phase * phase;
        double size = 0, cosine = 0, sine = 0;
        unroll<10>([&](auto n) { size = fma(size, log_size, PER_FACTORIAL<9 - n.value>); });
        unroll<5>([&](auto n) {
            cosine = fma(cosine, -square, PER_FACTORIAL<8 - 2 * n.value>);
            sine = fma(sine, -square, PER_FACTORIAL<9 - 2 * n.value>);
        });
        return {real(size * cosine), real(size * sine * phase)};
    }
    double sine, cosine;
    sincospi(phase * (1 / twin::PI), &sine, &cosine);
    const double size = exp(log_size);
    return {real(size * cosine), real(size * sine)};
}

// H of the exact propagator.
INLINE complex exact_transfer(double k, double distance, double q_squared) {
    const double root = sqrt(fabs(k * k - q_squared));
    const bool travels = q_squared <= k * k;
    return exponential(travels ? 0 : -distance * root, -distance * (travels ? q_squared / (k + root) : k));
}
