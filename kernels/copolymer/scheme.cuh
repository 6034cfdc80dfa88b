// What the copolymer kernels are told, and lookups that they share. src/models/copolymer/cuda.rs
// fills these structs and defines:
//
//   THREE_D, SEAM, NOISE, WALLS_X, WALLS_Y, WALLS_Z   0 or 1
//   ADVECTION_REACH    0 without flow, 1 centered, 2 quartic
//   ELECTRIC_AXIS      0 to 2, or -1
//   ROWS, WARPS, BLOCKS  a warp's rows, a thread block's warps, and the blocks that must fit a multiprocessor
//   NARROW_TILES       1 if some tile is narrow enough for its warp to split into teams
//   PAIRED_ACCESS      1 if every lane's two cells are adjacent and aligned in memory
//   PlaneOffset        an integer type that spans one plane
#pragma once
#include "copolymer/physics.cuh"

// Fixed for the run.
struct Scheme {
    Block block;
    Coefficients coefficients;
    u64 seed;
    const real* walls[3][2];    // affinities over the block's face and one cell beyond it
    const real* seam_walls[2];  // the z walls' affinities along the rows Ny-1 and 0, whole
    int at_seam[2];             // whether the sheared boundary lies below and above the block
};

// Changes with each step.
struct Instant {
    u64 step;
    Shift shifts[2];  // give row -1 from row Ny-1, and row Ny from row 0
};

// The shifted value at cell x of a periodic row whose cells are value(0) .. value(length - 1).
template <class Value>
__device__ real shifted(const Shift& shift, int x, int length, Value value) {
    real values[4];
    int source = (unsigned(x + shift.whole) + length - 1) % length;
#pragma unroll
    for (int n = 0; n < 4; n++) {
        values[n] = value(source);
        source = source + 1 == length ? 0 : source + 1;
    }
    return interpolate(shift.weights, values);
}

// Adds the wall across `normal`, if cell `at` lies on it; (a, b) is the cell's place along the wall.
__device__ inline real add_wall(const Scheme& s, int axis, const Axis& normal, int at, const Axis& first, int a,
                                const Axis& second, int b, real psi, real sum) {
    const int side = normal.wall_side(at);
    if (side < 0) return sum;
    const i64 place = i64(clamp(b, -1, second.cells) + 1) * (first.cells + 2) + clamp(a, -1, first.cells) + 1;
    return add_wall_attraction(s.coefficients, (side ? s.walls[axis][1] : s.walls[axis][0])[place], psi, sum);
}

__device__ inline real add_walls(const Scheme& s, int i, int j, int k, real psi, real sum) {
    const Block& b = s.block;
    if (WALLS_X) sum = add_wall(s, 0, b.x, i, b.y, j, b.z, k, psi, sum);
    if (WALLS_Y) sum = add_wall(s, 1, b.y, j, b.x, i, b.z, k, psi, sum);
    if (WALLS_Z) sum = add_wall(s, 2, b.z, k, b.x, i, b.y, j, psi, sum);
    return sum;
}

// The random values on the high faces of a global cell. The last face of a walled axis, which
// also stands for the face below the first cell, is closed.
__device__ inline Faces open_faces(const Scheme& s, u64 step, int x, int y, int z) {
    const Block& b = s.block;
    Faces faces = random_faces(s.seed, step, (u64(z) * b.y.total + y) * b.x.total + x);
    if (WALLS_X && x == b.x.total - 1) faces.x = 0;
    if (WALLS_Y && y == b.y.total - 1) faces.y = 0;
    if (!THREE_D || (WALLS_Z && z == b.z.total - 1)) faces.z = 0;
    return faces;
}
