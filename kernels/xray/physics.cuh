// The bodies of a scene and their materials. The twin of src/models/xray/physics.rs.
//
// The host defines ONE_BODY (the case has exactly one object), RAYS_X, RAYS_Y and SAMPLES (0 if it is not given). It also says
// what any object has: VOXELS and FORMULAS, with a bit each for delta, beta and fill; ZONES; ADAPTS, if those or a formula
// change along a ray; and TRACED intervals. It prints formula(number, x, y, z).
#pragma once
#include "xray/chords.cuh"
#include "xray/window.cuh"
#include "formulas.cuh"

constexpr bool VARIES = VOXELS || FORMULAS || ZONES;
constexpr double NUDGE = 1e-9;

struct Property {
    double value;
    u64 formula, width, first_byte;
    int counts[3];
    double middles[3], densities[3], strides[3];

    // Along one axis, in voxels from the box's face.
    INLINE double place(int axis, double own) const { return own * densities[axis] + middles[axis]; }
};

struct Patch {
    double corner[2], rays_per_length[2], counts[2];
    u64 first;

    INLINE bool ray_at(double x, double y, u64& ray) const {
        const double column = floor((x - corner[0]) * rays_per_length[0]), row = floor((y - corner[1]) * rays_per_length[1]);
        if (!(column >= 0 && column < counts[0] && row >= 0 && row < counts[1])) return false;
        ray = first + u64(row * counts[0] + column);
        return true;
    }
};

struct Body {
    Chords chords;
    double bounds[3][2], axes[3][3], zone_density;
    Property properties[3];
    u64 varies, adapts;
    double largest_square;
    u64 is_traced;
    Patch patches[2];
};

// Here double2 is m = (beta, delta), or an integral of it.
struct Scene {
    Window window;
    double k, background[2];
    const Body* bodies;
    const unsigned* listed;
    const unsigned char* voxels;
    const unsigned* interval_starts;
    const double2* intervals;
    // With ONE_BODY. As an argument it lies in constant memory.
    Body only;

    INLINE const Body& body(unsigned number) const { return ONE_BODY ? only : bodies[number]; }
};

INLINE bool touches(const Bounds& bounds, const Body& body) {
    bool all = true;
#pragma unroll
    for (int axis = 0; axis < 3; axis++) all &= body.bounds[axis][0] <= bounds.high[axis] && bounds.low[axis] <= body.bounds[axis][1];
    return all;
}

struct Nearby {
    const unsigned* numbers;
    unsigned count;
};

// Those of a list's bodies that touch `bounds`, in any order. All of a block's threads call it, with the same bounds.
INLINE Nearby find_nearby(const Scene& scene, unsigned first, unsigned count, const Bounds& bounds) {
    if (count == 0) return {nullptr, 0};
#if ONE_BODY
    return {nullptr, touches(bounds, scene.only)};
#else
    constexpr unsigned ROOM = 240;
    __shared__ unsigned numbers[ROOM], found;
    const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
    __syncthreads();
    if (thread == 0) found = 0;
    __syncthreads();
    for (unsigned n = thread; n < count; n += blockDim.x * blockDim.y) {
        const unsigned number = scene.listed[first + n];
        if (!touches(bounds, scene.bodies[number])) continue;
        if (const unsigned place = atomicAdd(&found, 1u); place < ROOM) numbers[place] = number;
    }
    __syncthreads();
    return found <= ROOM ? Nearby{numbers, found} : Nearby{scene.listed + first, count};
#endif
}

template <int WHICH> INLINE double value_of(const Scene& scene, const Body& body, const double (&own)[3]) {
    const Property& property = body.properties[WHICH];
    if ((FORMULAS >> WHICH & 1) && property.formula) return formula(property.formula, own[0], own[1], own[2]);
    if (!(VOXELS >> WHICH & 1) || !property.width) return property.value;
    u64 voxel = 0;
#pragma unroll
    for (int axis = 2; axis >= 0; axis--) {
        const int count = property.counts[axis];
        voxel = voxel * count + clamp(int(property.place(axis, own[axis]) + NUDGE), 0, count - 1);
    }
    const unsigned char* const stored = scene.voxels + property.first_byte;
    if (property.width == 4) return reinterpret_cast<const float*>(stored)[voxel];
    if (property.width == 2) return reinterpret_cast<const unsigned short*>(stored)[voxel];
    return property.width == 1 ? stored[voxel] : reinterpret_cast<const double*>(stored)[voxel];
}

INLINE double2 uniform_contrast(const Scene& scene, double delta, double beta, double fill) {
    return {fill * (beta - scene.background[0]), fill * (delta - scene.background[1])};
}

// fill (m - m_b) at a point in the body's own coordinates; NaN where a formula breaks its rule.
INLINE double2 contrast_at(const Scene& scene, const Body& body, const double (&own)[3]) {
    const double delta = value_of<0>(scene, body, own), beta = value_of<1>(scene, body, own);
    double fill = value_of<2>(scene, body, own);
    if (FORMULAS && !(isfinite(delta) && isfinite(beta) && beta >= 0 && fill >= 0 && fill <= 1)) fill = twin::number(~0ull);
    if (ZONES && body.zone_density > 0) fill *= u64(body.zone_density * (own[0] * own[0] + own[1] * own[1]) + NUDGE) % 2;
    return uniform_contrast(scene, delta, beta, fill);
}

// H of the exact propagator for an entry of the plane's spectrum, with the scale of all four transforms.
INLINE complex exact_transfer(const Scene& scene, double distance, u64 column, u64 row) {
    const Window& window = scene.window;
    const double qx = wavenumber(column, window.shape[0], window.spacing[0]), qy = wavenumber(row, window.shape[1], window.spacing[1]);
    return real(1.0 / (window.shape[0] * window.shape[1])) * exact_transfer(scene.k, distance, qx * qx + qy * qy);
}

// The samples of a rank's lines that any body may touch, along x and y.
struct Footprint {
    unsigned first[2], counts[2];
};

// What a slice does to the samples.
struct Screen {
    double span[2];
    // -k S of the background alone; its exponential; and that with ONE_BODY filling the slice, or what tabled `factors` leave out.
    double exponent[2], outside[2], inside[2];
    // Along a line and across the lines; null without an absorber.
    const real *damping_along, *damping_across;
    // The slice's list of bodies.
    unsigned first, count;
    // The transmissions of the footprint, line by line; null unless they are tabled.
    const complex* factors;
    Footprint footprint;

    INLINE complex factor_outside() const { return {real(outside[0]), real(outside[1])}; }
    INLINE complex factor_inside() const { return {real(inside[0]), real(inside[1])}; }
};
