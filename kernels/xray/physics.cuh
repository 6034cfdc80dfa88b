// The optics of one sample. The twin of src/models/xray/physics.rs, and of the path integral in scene.rs.
//
// The host defines ONE_BODY (the case has exactly one object), VARIES (some material is not uniform),
// RAYS_X, RAYS_Y and SAMPLES, and prints formula(number, x, y, z).
#pragma once
#include "xray/chords.cuh"
#include "elementary.cuh"
#include "xray/fourier.cuh"
#include "formulas.cuh"

constexpr double NUDGE = 1e-9;

struct Window {
    u64 shape[2];
    double spacing[2], origin[2];
    u64 axes, slices;
    double thickness, entry;

    INLINE double position(int axis, double index) const { return origin[axis] + (index + 0.5) * spacing[axis]; }
    INLINE double depth(u64 slice) const { return entry + double(slice) * thickness; }
    INLINE double wavenumber(int axis, u64 index) const {
        const double mode = index < (shape[axis] + 1) / 2 ? double(index) : -double(shape[axis] - index);
        return 2 * twin::PI * mode / (double(shape[axis]) * spacing[axis]);
    }
};

struct Property {
    double value;
    u64 formula, first_voxel, voxels[3];
};

struct Body {
    Chords chords;
    double bounds[3][2], axes[3][3], half_sizes[3], zones;
    Property properties[3];
    u64 varies;
};

// Here double2 is m = (beta, delta), or an integral of it.
struct Scene {
    Window window;
    double k, background[2];
    const Body* bodies;
    const unsigned* listed;
    const double* voxels;
    // With ONE_BODY. As an argument it lies in constant memory.
    Body only;

    INLINE const Body& body(unsigned number) const { return ONE_BODY ? only : bodies[number]; }
};

// A box of space.
struct Bounds {
    double low[3], high[3];

    INLINE bool touches(const Body& body) const {
        bool all = true;
#pragma unroll
        for (int axis = 0; axis < 3; axis++) all &= body.bounds[axis][0] <= high[axis] && low[axis] <= body.bounds[axis][1];
        return all;
    }
};

struct Nearby {
    const unsigned* numbers;
    unsigned count;
};

// Those of a list's bodies that touch `bounds`, in any order. All of a block's threads call it, with the same bounds.
INLINE Nearby find_nearby(const Scene& scene, unsigned first, unsigned count, const Bounds& bounds) {
    if (count == 0) return {nullptr, 0};
#if ONE_BODY
    return {nullptr, bounds.touches(scene.only)};
#else
    constexpr unsigned ROOM = 240;
    __shared__ unsigned numbers[ROOM], found;
    const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
    __syncthreads();
    if (thread == 0) found = 0;
    __syncthreads();
    for (unsigned n = thread; n < count; n += blockDim.x * blockDim.y) {
        const unsigned number = scene.listed[first + n];
        if (!bounds.touches(scene.bodies[number])) continue;
        if (const unsigned place = atomicAdd(&found, 1u); place < ROOM) numbers[place] = number;
    }
    __syncthreads();
    return found <= ROOM ? Nearby{numbers, found} : Nearby{scene.listed + first, count};
#endif
}

INLINE double value_of(const Scene& scene, const Body& body, const Property& property, const double (&own)[3]) {
    if (property.formula) return formula(property.formula, own[0], own[1], own[2]);
    if (!property.voxels[0]) return property.value;
    u64 voxel = 0;
#pragma unroll
    for (int axis = 2; axis >= 0; axis--) {
        const double count = property.voxels[axis], place = (own[axis] / (2 * body.half_sizes[axis]) + 0.5) * count;
        voxel = voxel * property.voxels[axis] + u64(fmin(fmax(place + NUDGE, 0.0), count - 1));
    }
    return scene.voxels[property.first_voxel + voxel];
}

INLINE double2 uniform_contrast(const Scene& scene, double delta, double beta, double fill) {
    return {fill * (beta - scene.background[0]), fill * (delta - scene.background[1])};
}

// fill (m - m_b) at a point of the grid; NaN where a formula breaks its rule.
INLINE double2 contrast(const Scene& scene, const Body& body, double x, double y, double z) {
    x -= body.chords.center[0], y -= body.chords.center[1], z -= body.chords.center[2];
    double own[3], values[3];
#pragma unroll
    for (int axis = 0; axis < 3; axis++) own[axis] = body.axes[axis][0] * x + body.axes[axis][1] * y + body.axes[axis][2] * z;
#pragma unroll
    for (int which = 0; which < 3; which++) values[which] = value_of(scene, body, body.properties[which], own);
    double fill = values[2];
    if (!(isfinite(values[0]) && isfinite(values[1]) && values[1] >= 0 && fill >= 0 && fill <= 1)) fill = twin::number(~0ull);
    if (body.zones > 0) {
        const double radius = body.half_sizes[0];
        fill *= u64(body.zones * (own[0] * own[0] + own[1] * own[1]) / (radius * radius) + NUDGE) % 2;
    }
    return uniform_contrast(scene, values[0], values[1], fill);
}

// The integral of m - m_b from z = first to last, as the mean over the rays of the sample at (x0, y0).
INLINE double2 path(const Scene& scene, Nearby nearby, double x0, double y0, double first, double last) {
    double2 sum = {0, 0};
#pragma unroll 1
    for (int ray = 0; ray < RAYS_X * RAYS_Y; ray++) {
        const double x = RAYS_X > 1 ? x0 + ((ray % RAYS_X + 0.5) / RAYS_X - 0.5) * scene.window.spacing[0] : x0;
        const double y = RAYS_Y > 1 ? y0 + ((ray / RAYS_X + 0.5) / RAYS_Y - 0.5) * scene.window.spacing[1] : y0;
        for (double z = first, end; z < last; z = end) {
            int owner = -1;
            end = last;
#pragma unroll 1
            for (unsigned n = 0; n < nearby.count; n++) {
                const int number = ONE_BODY ? 0 : nearby.numbers[n];
                double enter, leave;
                if (!scene.body(number).chords.crossing(x, y, enter, leave)) continue;
                if (enter > z) end = fmin(end, enter);
                else if (leave > z) owner = max(owner, number), end = fmin(end, leave);
            }
            if (owner < 0) continue;
            const Body& body = scene.body(owner);
            const int samples = VARIES && body.varies ? SAMPLES : 1;
#pragma unroll 1
            for (int n = 0; n < samples; n++) {
                const double2 part = VARIES && body.varies
                    ? contrast(scene, body, x, y, z + (n + 0.5) / SAMPLES * (end - z))
                    : uniform_contrast(scene, body.properties[0].value, body.properties[1].value, body.properties[2].value);
                const double length = (end - z) / samples;
                sum.x += length * part.x, sum.y += length * part.y;
            }
        }
    }
    return {sum.x / (RAYS_X * RAYS_Y), sum.y / (RAYS_X * RAYS_Y)};
}

INLINE complex exponential(double log_size, double phase) {
    double sine, cosine;
    sincospi(phase * (1 / twin::PI), &sine, &cosine);
    const double size = exp(log_size);
    return {real(size * cosine), real(size * sine)};
}

// H of the exact propagator for an entry of the plane's spectrum, with the scale of all four transforms.
INLINE complex exact_transfer(const Scene& scene, double distance, u64 column, u64 row) {
    const double qx = scene.window.wavenumber(0, column), qy = scene.window.wavenumber(1, row);
    const double k = scene.k, q_squared = qx * qx + qy * qy, root = sqrt(fabs(k * k - q_squared));
    const bool travels = q_squared <= k * k;
    const real scale = 1.0 / (scene.window.shape[0] * scene.window.shape[1]);
    return scale * exponential(travels ? 0 : -distance * root, -distance * (travels ? q_squared / (k + root) : k));
}

// What a slice does to the samples.
struct Screen {
    double span[2];
    // -k S of the background alone; its exponential; and that with ONE_BODY filling the slice.
    double exponent[2], outside[2], inside[2];
    // Along a line and across the lines; null without an absorber.
    const real *damping_along, *damping_across;
    // The slice's list of bodies.
    unsigned first, count;

    INLINE complex factor_outside() const { return {real(outside[0]), real(outside[1])}; }
    INLINE complex factor_inside() const { return {real(inside[0]), real(inside[1])}; }

    INLINE complex transmission(const Scene& scene, Nearby nearby, double x, double y) const {
        const double2 sum = path(scene, nearby, x, y, span[0], span[1]);
        if (sum.x == 0 && sum.y == 0) return factor_outside();
        return exponential(exponent[0] - scene.k * sum.x, exponent[1] - scene.k * sum.y);
    }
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
