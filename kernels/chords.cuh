// Where rays along z cross a shape. The twin of src/case/shapes/chords.rs, which says what the numbers mean.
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

enum class Cover { NONE, PART, WHOLE };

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

    // How much of the ray within `half` of z lies inside, found without a square root. PART may be none after all.
    __device__ Cover cover(double x, double y, double z, double half) const {
        x -= center[0], y -= center[1], z -= center[2];
        bool is_whole = true;
#pragma unroll
        for (int n = 0; n < 3; n++) {
            if (n >= count) break;
            const Wall& wall = walls[n];
            const double room = wall.room(x, y);
            if (wall.is_parallel()) {
                if (room <= -2 * GRAZING) return Cover::NONE;
                continue;
            }
            const double distance = fabs(z - wall.middle[0] * x - wall.middle[1] * y), limit = wall.reach * wall.reach * room;
            const double near = fmax(distance - half, 0.0), far = distance + half;
            if (near * near >= limit) return Cover::NONE;
            is_whole &= far * far <= limit;
        }
        return is_whole ? Cover::WHOLE : Cover::PART;
    }
};
