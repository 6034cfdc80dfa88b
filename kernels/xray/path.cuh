// The path integral of m - m_b along a ray. The twin of src/models/xray/path.rs, which says what the constants mean.
#pragma once
#include "xray/physics.cuh"

constexpr double CHORD_PARTS = 256, BEND = 1e-4, INSET = 1e-6;
constexpr int MOST_HALVINGS = 20;

INLINE double square(double2 value) { return value.x * value.x + value.y * value.y; }
INLINE void add(double2& sum, double length, double2 contrast) { sum.x += length * contrast.x, sum.y += length * contrast.y; }

// A piece of a ray, in a body's own coordinates. Places on it are lengths from its start.
struct Piece {
    const Scene& scene;
    const Body& body;
    double start[3];

    INLINE double own(int axis, double at) const { return start[axis] + at * body.axes[axis][2]; }
    INLINE double2 contrast(double at) const { return contrast_at(scene, body, {own(0, at), own(1, at), own(2, at)}); }

    // Where it next passes from one voxel into another.
    INLINE double next_face(double from) const {
        double nearest = 1e308;
        unroll<3>([&](auto which) {
            if constexpr (VOXELS >> which.value & 1) unroll<3>([&](auto axis) {
                const Property& property = body.properties[which.value];
                const double stride = property.strides[axis.value];
                if (stride == 0) return;
                const double forward = property.place(axis.value, own(axis.value, from)), place = stride < 0 ? -forward : forward;
                const double to_face = (floor(place + NUDGE) + 1 - place) * fabs(stride);
                if (to_face < nearest) nearest = to_face;
            });
        });
        return fmax(from + nearest, from * (1 + 1e-15));
    }

    // Adaptive Simpson's rule. It walks the tree of halves from left to right, and so needs no stack.
    INLINE void add_simpson(double2& sum, double from, double width) const {
        unsigned index = 0;
        for (int halvings = 0;;) {
            double2 middle = {0, 0}, ends = {0, 0};
#pragma unroll 1
            for (int n = 0; n < 3; n++) {
                const double2 value = contrast(from + (index + (n == 0 ? 0.5 : n == 1 ? INSET : 1 - INSET)) * width);
                if (n == 0) middle = value;
                else add(ends, 0.5, value);
            }
            const double allowed = BEND * BEND * fmax(body.largest_square, fmax(square(middle), square(ends)));
            if (halvings < MOST_HALVINGS && square({middle.x - ends.x, middle.y - ends.y}) > allowed) {
                halvings++, index *= 2, width /= 2;
                continue;
            }
            add(sum, width / 3, {2 * middle.x + ends.x, 2 * middle.y + ends.y});
            for (index++; halvings > 0 && index % 2 == 0; halvings--) index /= 2, width *= 2;
            if (halvings == 0) return;
        }
    }
};

INLINE void add_varying_path(double2& sum, const Scene& scene, const Body& body, double x, double y, double low, double high) {
    Piece piece = {scene, body};
    const double offset[] = {x - body.chords.center[0], y - body.chords.center[1], low - body.chords.center[2]}, length = high - low;
#pragma unroll
    for (int axis = 0; axis < 3; axis++)
        piece.start[axis] = body.axes[axis][0] * offset[0] + body.axes[axis][1] * offset[1] + body.axes[axis][2] * offset[2];
#if SAMPLES
#pragma unroll 1
    for (int n = 0; n < SAMPLES; n++) add(sum, length / SAMPLES, piece.contrast((n + 0.5) / SAMPLES * length));
#else
    double longest_part = 0, enter, leave;
    if (ADAPTS && body.adapts && body.chords.crossing(x, y, enter, leave))
        longest_part = (fmin(leave, scene.window.depth(scene.window.slices)) - fmax(enter, scene.window.entry)) / CHORD_PARTS;
    for (double from = 0, to; from < length; from = to) {
        to = VOXELS ? fmin(piece.next_face(from), length) : length;
        if (!ADAPTS || !body.adapts) {
            add(sum, to - from, piece.contrast((from + to) / 2));
            continue;
        }
        const int parts = fmin(fmax(ceil((to - from) / longest_part - NUDGE), 1.0), CHORD_PARTS);
        const double width = (to - from) / parts;
#pragma unroll 1
        for (int part = 0; part < parts; part++) piece.add_simpson(sum, from + part * width, width);
    }
#endif
}

// The first interval of a traced body's ray that ends beyond z, if there is one.
INLINE bool next_interval(const Scene& scene, const Body& body, double x, double y, double z, double& enter, double& leave) {
    u64 ray;
    if (!body.patches[0].ray_at(x, y, ray) && !body.patches[1].ray_at(x, y, ray)) return false;
    const unsigned end = scene.interval_starts[ray + 1];
    unsigned low = scene.interval_starts[ray];
    for (unsigned high = end; low < high;) {
        const unsigned middle = low + (high - low) / 2;
        if (scene.intervals[middle].y <= z) low = middle + 1;
        else high = middle;
    }
    if (low < end) enter = scene.intervals[low].x, leave = scene.intervals[low].y;
    return low < end;
}

// From z = first to last, as the mean over the rays of the sample at (x0, y0).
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
                const Body& body = scene.body(number);
                double enter, leave;
                const bool is_met = TRACED && body.is_traced ? next_interval(scene, body, x, y, z, enter, leave)
                                                             : body.chords.crossing(x, y, enter, leave);
                if (!is_met) continue;
                if (enter > z) end = fmin(end, enter);
                else if (leave > z) owner = max(owner, number), end = fmin(end, leave);
            }
            if (owner < 0) continue;
            const Body& body = scene.body(owner);
            if (VARIES && body.varies) add_varying_path(sum, scene, body, x, y, z, end);
            else add(sum, end - z, uniform_contrast(scene, body.properties[0].value, body.properties[1].value, body.properties[2].value));
        }
    }
    return {sum.x / (RAYS_X * RAYS_Y), sum.y / (RAYS_X * RAYS_Y)};
}

// exp(-k S) of the sample at (x, y).
INLINE complex transmission(const Scene& scene, const Screen& screen, Nearby nearby, double x, double y) {
    const double2 sum = path(scene, nearby, x, y, screen.span[0], screen.span[1]);
    if (sum.x == 0 && sum.y == 0) return screen.factor_outside();
    return exponential(screen.exponent[0] - scene.k * sum.x, screen.exponent[1] - scene.k * sum.y);
}
