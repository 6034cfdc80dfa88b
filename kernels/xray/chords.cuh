// Where rays along z cross a shape. The twin of src/models/xray/chords.rs, which says what the numbers mean.
#pragma once
#include "block.cuh"

struct Wall {
    double middle[2], across[3], reach;

    // Positive for a ray that passes inside.
    __device__ double room(double x, double y) const {
        const double p = across[0] * x + across[1] * y, q = across[2] * y;
        return 1 - p * p - q * q;
    }
    __device__ bool is_parallel() const { return reach > 1e300; }
};

// Places t along a line. It is empty if low > high.
struct Interval {
    double low, high;
};

struct Chords {
    static constexpr double GRAZING = 1e-12;
    double center[3];
    Wall walls[3];
    u64 count;

    // The z at which the ray through (x, y) enters and leaves, if it hits.
    __device__ bool crossing(double x, double y, double& enter, double& leave) const {
        x -= center[0], y -= center[1];
        enter = -1e308, leave = 1e308;
#pragma unroll
        for (int n = 0; n < 3; n++) {
            if (n >= count) break;
            const Wall& wall = walls[n];
            const double room = wall.room(x, y);
            if (room <= (wall.is_parallel() ? -2 * GRAZING : 0)) return false;
            if (wall.is_parallel()) continue;
            const double middle = center[2] + wall.middle[0] * x + wall.middle[1] * y, half = wall.reach * sqrt(room);
            enter = fmax(enter, middle - half), leave = fmin(leave, middle + half);
        }
        return enter < leave;
    }

    // Where the point (x + t dx, y + t dy, z) is inside every wall, with the wall's radius changed by `more` and by `lift` along z.
    __device__ Interval inside(double x, double y, double z, double dx, double dy, double more, double lift) const {
        x -= center[0], y -= center[1], z -= center[2];
        Interval all = {-1e308, 1e308};
#pragma unroll 1
        for (int n = 0; n < count; n++) {
            const auto& [middle, across, reach] = walls[n];
            const double per_reach = 1 / reach, radius = 1 + more + lift * per_reach;
            // In the wall's scaled coordinates, where it is a ball.
            const double at[] = {across[0] * x + across[1] * y, across[2] * y, (z - middle[0] * x - middle[1] * y) * per_reach};
            const double step[] = {across[0] * dx + across[1] * dy, across[2] * dy, -(middle[0] * dx + middle[1] * dy) * per_reach};
            const double per_square = 1 / fmax(step[0] * step[0] + step[1] * step[1] + step[2] * step[2], 1e-200);
            const double nearest = -(at[0] * step[0] + at[1] * step[1] + at[2] * step[2]) * per_square;
            double room = radius * radius;
            for (int axis = 0; axis < 3; axis++) room -= (at[axis] + nearest * step[axis]) * (at[axis] + nearest * step[axis]);
            if (room < 0) return {1e308, -1e308};
            const double half = sqrt(room * per_square);
            all = {fmax(all.low, nearest - half), fmin(all.high, nearest + half)};
        }
        return all;
    }
};
