// What the copolymer kernels are told, and lookups that they share. src/models/copolymer/cuda.rs
// fills these structs and defines:
//
//   THREE_D, SEAM, NOISE, TEMPLATE, WALLS_X, WALLS_Y, WALLS_Z   0 or 1
//   ADVECTION_REACH    0 without flow, 1 centered, 2 quartic
//   ELECTRIC_AXIS, TAU_AXIS   0 to 2, or -1
//   ROWS, WARPS, BLOCKS  a warp's rows, a thread block's warps, and the blocks that must fit a multiprocessor
//   NARROW_TILES       1 if some tile is narrow enough for its warp to split into teams
//   PAIRED_ACCESS      1 if every lane's two cells are adjacent and aligned in memory
//   PlaneOffset        an integer type that spans one plane
#pragma once
#include "copolymer/physics.cuh"

// Fixed for the run.
struct Scheme {
    Block block;
    u64 seed;
    const real* affinities;     // the template, stored as psi is
    const real* walls[3][2];    // affinities over the block's face and one cell beyond it
    const real* seam_walls[2];  // the z walls' affinities along the rows Ny-1 and 0, whole
    int at_seam[2];             // whether the sheared boundary lies below and above the block
};

// Changes with each sub-step; src/models/copolymer/timetable.rs describes it.
struct Instant {
    u64 step, noise_step;
    unsigned substep, tau_start, weights_start;
    Coefficients coefficients;
    Shift shifts[2];  // give row -1 from row Ny-1, and row Ny from row 0
};

constexpr int STRIP_ROWS = 5, NOISE_ROW = 4;

// Where a row of the strip starts, for local plane k.
__device__ inline i64 strip_row(const Block& b, int row, int k) {
    return (i64(b.z.slot(clamp(k, -2, b.z.cells + 1))) * STRIP_ROWS + row) * b.x.total;
}

// Tau at a global index along its axis, from -1 to the lattice's size.
__device__ inline real tau_at(const real* __restrict__ lines, const Instant& now, int index) {
    return lines[now.tau_start + 1 + index];
}

// The same at a local cell, which may lie outside the block.
__device__ inline real tau_at(const real* __restrict__ lines, const Block& b, const Instant& now, int i, int j, int k) {
    const Axis& axis = TAU_AXIS == 0 ? b.x : TAU_AXIS == 1 ? b.y : b.z;
    return tau_at(lines, now, axis.origin + clamp(TAU_AXIS == 0 ? i : TAU_AXIS == 1 ? j : k, -1, axis.cells));
}

// The affinity of the wall across an axis on `side`, at the place (a, b) along it.
__device__ inline real wall_affinity(const Scheme& s, int axis, int side, const Axis& first, int a, const Axis& second, int b) {
    const i64 place = i64(clamp(b, -1, second.cells) + 1) * (first.cells + 2) + clamp(a, -1, first.cells) + 1;
    return __ldg((side ? s.walls[axis][1] : s.walls[axis][0]) + place);
}

// The high faces of the eight cells of a global row's draw. Draw -1 ends with the row's last cell. The last face
// of a walled axis, which also stands for the face below the first cell, is closed.
__device__ inline Faces open_faces(const Scheme& s, const Instant& now, int draw, int y, int z) {
    const Block& b = s.block;
    const int last_draw = (b.x.total - 1) / 8, last_shift = 4 * ((b.x.total - 1) % 8), own = draw < 0 ? last_draw : draw;
    const u64 counter = (u64(z) * b.y.total + y) * (last_draw + 1) + own + (u64(now.substep) << 48);
    const RandomWords random = philox<7>(s.seed, now.noise_step, counter);
    Faces faces = {random.word[0], random.word[1], random.word[2]};
    if (WALLS_X && own == last_draw) faces.x &= ~(0xFu << last_shift);
    if (draw < 0) faces.x <<= 28 - last_shift;
    if (WALLS_Y && y == b.y.total - 1) faces.y = 0;
    if (WALLS_Z && z == b.z.total - 1) faces.z = 0;
    return faces;
}
