// The random flux through the faces of a warp's tile. The warp makes each of a plane's draws once, and its lanes
// read the levels from shared memory, so the march holds none of them in registers.
#pragma once
#include "copolymer/scheme.cuh"

// A row of a tile, with the cell before it, spans at most this many draws. The teams of a narrow tile lie side by side.
constexpr int DRAWS_IN_ROW = 9, MOST_DRAWS_IN_ROW = NARROW_TILES ? 20 : DRAWS_IN_ROW;

// A byte for each cell, in the row before the tile and in its own rows.
struct FaceLevels {
    uint2 east[(ROWS + 1) * MOST_DRAWS_IN_ROW], north[(ROWS + 1) * MOST_DRAWS_IN_ROW];
    uint2 above[THREE_D ? (ROWS + 1) * MOST_DRAWS_IN_ROW : 1];
    // The three high faces, less the one below.
    uint2 balance[(ROWS + 1) * MOST_DRAWS_IN_ROW];
};

struct TileNoise {
    FaceLevels& levels;
    int first_draw, draws_in_team, draws_in_row;
    // The place of the lane's first cell in a row.
    int place;

    // `x` is the lane's first cell.
    template <bool NARROW>
    static __device__ __forceinline__ TileNoise of(FaceLevels& levels, const Block& b, const Tile& tile, int teams, int team, int x) {
        const int first = b.x.origin + tile.x0, first_draw = (first + 7) / 8 - 1;
        const int draws = NARROW ? (b.x.origin + tile.x1 - 1) / 8 - first_draw + 1 : DRAWS_IN_ROW;
        // A lane that only supplies neighbors reads some other cell's levels.
        const int cell = b.x.origin + clamp(x, tile.x0, tile.x1 - 1);
        return {levels, first_draw, draws, teams * draws, 8 * (min(team, teams - 1) * draws - first_draw) + cell};
    }

    // `plane_of(team)` is the local plane that a team is at. In 3D the plane below must have come before.
    template <class PlaneOf>
    __device__ __forceinline__ void draw(const Scheme& s, const Instant& now, const Tile& tile, PlaneOf plane_of) const {
        const Block& b = s.block;
        __syncwarp();
#pragma unroll
        for (int start = 0; start < (ROWS + 1) * draws_in_row; start += 32) {
            const int item = start + threadIdx.x, row = item / draws_in_row, column = item % draws_in_row;
            if (row > ROWS) break;
            const int j = tile.y0 - 1 + row, k = plane_of(column / draws_in_team);
            Faces faces = open_faces(s, now, first_draw + column % draws_in_team, b.y.global(j), b.z.global(k));
            // The faces on the sheared boundary are interpolated, and come from the strip.
            if (SEAM && j < 0 && s.at_seam[0]) faces.y = 0;

            const uint2 east = raised_levels(faces.x), north = raised_levels(faces.y);
            uint2 balance = {east.x + north.x, east.y + north.y};
            if (THREE_D) {
                const uint2 above = raised_levels(faces.z), below = levels.above[item];
                balance = {add_difference(balance.x, above.x, below.x), add_difference(balance.y, above.y, below.y)};
                levels.above[item] = above;
            }
            levels.east[item] = east;
            levels.north[item] = north;
            levels.balance[item] = balance;
        }
        __syncwarp();
    }

    // The levels of the high faces less those of the low faces, for cell `i` of the lane in row `r` of the tile.
    __device__ __forceinline__ int net(int r, int i) const {
        const auto byte = [&](const uint2* rows, int row, int cell) {
            return int(reinterpret_cast<const signed char*>(rows + row * draws_in_row)[place + cell]);
        };
        return byte(levels.balance, r + 1, i) - byte(levels.east, r + 1, i - 1) - byte(levels.north, r, i);
    }

    // `sum + high - low` in each of four bytes, with a sign. The top bits keep a byte from borrowing.
    static __device__ __forceinline__ unsigned add_difference(unsigned sum, unsigned high, unsigned low) {
        return (sum + high + (0x80808080u - low)) ^ 0x80808080u;
    }
};
