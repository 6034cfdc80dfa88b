// Several steps of a 2D stencil for one trip through memory. The twin of src/device/cuda/strips.rs.
//
// A thread block is one warp. It marches north along a strip, and each lane holds CELLS adjacent columns.
// A row that is read goes through one stage for each step, all in registers; a stage finishes the row south
// of the one that it is given. Strips overlap by their REACH, so warps never wait for each other.
// The host also defines AHEAD, the rows on their way from memory, and PIECE, the values that are aligned to move at once.
#pragma once
#include "async_copy.cuh"
#include "warp.cuh"

constexpr int STRIP = 32 * CELLS, MARGIN = (REACH + CELLS - 1) / CELLS * CELLS;

// A lane's part of a row.
struct alignas(CELLS * sizeof(real) < 16 ? CELLS * sizeof(real) : 16) Cells {
    real at[CELLS];

    __device__ real& operator[](int i) { return at[i]; }
    __device__ real operator[](int i) const { return at[i]; }
};

struct alignas(PIECE * sizeof(real)) Piece {
    real at[PIECE];
};

// Rows wait in shared memory, as the stages need all the registers.
template <int FIELDS>
using Ring = Cells[AHEAD + 1][FIELDS][32];

// The column of lane 0. It is a multiple of CELLS.
__device__ inline int strip_start(const Tile& tile) { return tile.x0 / CELLS * CELLS - MARGIN; }

// Calls advance(j, row) for each row j within REACH of the tile, and perhaps for copies of the last. That must
// replace the first OUT fields with the finished row j - LAG, which is stored. Columns out of reach hold anything.
template <int OUT, int LAG, int UNROLL, int FIELDS, class Advance>
__device__ __forceinline__ void march(const Block& b, const Tile& tile, Ring<FIELDS>& ring, const real* const (&from)[FIELDS],
                                      real* to, Advance advance) {
    // A lane reaches memory by the pieces lane, lane + 32 and so on, which coalesces. If it has more than one,
    // they are not its own columns, so the lanes pass them through the ring and must wait for each other.
    constexpr int PIECES = CELLS / PIECE, APART = 32 * PIECE;
    const int lane = threadIdx.x, first = tile.y0 - REACH, last = tile.y1 + REACH - 1;
    const int column = strip_start(tile) + lane * PIECE;
    const auto is_within = [&](int n, int reach) { return column + n * APART + PIECE > tile.x0 - reach && column + n * APART < tile.x1 + reach; };
    const auto piece = [&](Cells* cells, int n) { return reinterpret_cast<Piece*>(cells) + lane + 32 * n; };
    const auto await_lanes = [] { if (PIECES > 1) __syncwarp(); };

    const i64 pitch = b.x.stored();
    i64 fetched = (first + b.y.halo) * pitch + b.x.halo + column;
    to += fetched - LAG * pitch;
    const auto fetch = [&](int slot, int j) {
#pragma unroll
        for (int n = 0; n < PIECES; n++)
#pragma unroll
            for (int f = 0; f < FIELDS; f++)
                if (is_within(n, REACH)) start_copy(piece(ring[slot][f], n), from[f] + fetched + n * APART);
        end_row();
        if (j < last) fetched += pitch;
    };
    for (int slot = 0; slot < AHEAD; slot++) fetch(slot, first + slot);

    int slot = AHEAD;
#pragma unroll 1
    for (int rows = first; rows <= last; rows += UNROLL) {
#pragma unroll
        for (int j = rows; j < rows + UNROLL; j++, to += pitch) {
            // Where the ring's length divides the unrolling, every place in it is a constant.
            if (UNROLL % (AHEAD + 1) == 0) slot = (j - rows + AHEAD) % (AHEAD + 1);
            fetch(slot, j + AHEAD);
            slot = slot == AHEAD ? 0 : slot + 1;
            await_oldest_row();
            await_lanes();
            Cells row[FIELDS];
#pragma unroll
            for (int f = 0; f < FIELDS; f++) row[f] = ring[slot][f][lane];
            advance(j, row);
#pragma unroll
            for (int f = 0; f < OUT; f++)
                if (PIECES > 1) ring[slot][f][lane] = row[f];
            await_lanes();
            const bool is_own = unsigned(j - LAG - tile.y0) < unsigned(tile.y1 - tile.y0);
#pragma unroll
            for (int n = 0; n < OUT * PIECES; n++) {
                const int f = n / PIECES;
                Piece result = *piece(ring[slot][f], n % PIECES);
#pragma unroll
                for (int i = 0; i < PIECE; i++)
                    if (PIECES == 1) result.at[i] = row[f][i];
                if (is_own && is_within(n % PIECES, 0)) *reinterpret_cast<Piece*>(to + f * b.plane_size() + n % PIECES * APART) = result;
            }
        }
    }
    // The ring may be used again.
    for (int n = 0; n < AHEAD; n++) end_row();
    await_oldest_row();
    __syncwarp();
}
