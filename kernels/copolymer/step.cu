// One time step in one pass over memory, with the chemical potential held in registers alone.
//
// A warp owns a tile of up to 60 x ROWS cells and marches along z. Each lane holds two adjacent
// cells of every row; the first and last lane only supply neighbors. x neighbors come from
// shuffles and y neighbors from the lane's own registers. z neighbors are never held: a plane adds
// its share to running sums for itself and the planes beside it. Plane k of psi thus completes
// plane k-1 of the potential, which completes plane k-2 of the result.
#include "copolymer/noise.cuh"
#include "warp.cuh"

struct alignas(2 * sizeof(real)) Pair {
    real cell[2];
};

// COUNT rows of one plane, with each cell's x neighbors.
template <int COUNT>
struct Patch {
    Pair at[COUNT], west[COUNT], east[COUNT];

    __device__ __forceinline__ explicit Patch(const Pair (&rows)[COUNT]) {
#pragma unroll
        for (int r = 0; r < COUNT; r++) {
            at[r] = rows[r];
            west[r] = {{from_west(rows[r].cell[1]), rows[r].cell[0]}};
            east[r] = {{rows[r].cell[1], from_east(rows[r].cell[0])}};
        }
    }

    __device__ __forceinline__ real pair(int r, int i) const { return west[r].cell[i] + east[r].cell[i]; }

    __device__ __forceinline__ PlaneSums sums(int r, int i) const {
        return plane_sums({at[r - 1].cell[i], at[r].cell[i], at[r + 1].cell[i]}, {pair(r - 1, i), pair(r, i), pair(r + 1, i)});
    }
};

// A narrow tile would leave most lanes idle. Its warp splits into teams that each take some of the planes.
struct Share {
    int lane, team, teams, planes;

    template <bool NARROW>
    static __device__ __forceinline__ Share of(const Tile& tile) {
        if (!NARROW) return {int(threadIdx.x), 0, 1, tile.z1 - tile.z0};
        const int lanes = lanes_of(tile), teams = 32 / lanes, planes = (tile.z1 - tile.z0 + teams - 1) / teams;
        return {int(threadIdx.x) % lanes, int(threadIdx.x) / lanes, teams, planes};
    }
    static __device__ int lanes_of(const Tile& tile) { return (tile.x1 - tile.x0 + 1) / 2 + 2; }
};

// Where a lane's cells lie in each plane. Cells that the tile does not need repeat one that it does.
struct Cursor {
    const Tile tile;
    const int x;
    int columns[2];
    PlaneOffset rows[ROWS + 4];
    bool owns[2];
    // Whether the pair lies beyond a wall, and so is loaded in reverse.
    bool is_mirrored;

    __device__ __forceinline__ Cursor(const Block& b, const Tile& tile, int lane) : tile(tile), x(tile.x0 - 2 + 2 * lane) {
#pragma unroll
        for (int i = 0; i < 2; i++) {
            columns[i] = b.x.slot(min(x + i, tile.x1 + (PAIRED_ACCESS ? i : 1)));
            owns[i] = x + i >= tile.x0 && x + i < tile.x1;
        }
        is_mirrored = PAIRED_ACCESS && WALLS_X && columns[1] < columns[0];
        if (is_mirrored) columns[0] = columns[1];
#pragma unroll
        for (int r = 0; r < ROWS + 4; r++)
            rows[r] = PlaneOffset(b.y.slot(min(tile.y0 - 2 + r, tile.y1 + 1))) * b.x.stored() + columns[0];
    }

    __device__ __forceinline__ Pair load(const real* __restrict__ plane, int r) const {
        if (PAIRED_ACCESS) return *reinterpret_cast<const Pair*>(plane + rows[r]);
        return {{plane[rows[r]], plane[rows[r] + (columns[1] - columns[0])]}};
    }

    // Apart from the load, which would otherwise be waited for at once.
    __device__ __forceinline__ Pair in_order(const Pair& loaded) const {
        return is_mirrored ? Pair{{loaded.cell[1], loaded.cell[0]}} : loaded;
    }

    // Registers hold only one plane in flight, which is too little to keep memory busy. The next waits in the cache.
    __device__ __forceinline__ void prefetch_rows(const real* plane) const {
#pragma unroll
        for (int r = 2; r < ROWS + 2; r++) prefetch(plane + rows[r]);
    }

    // `probe` turns NaN once a stored value is not finite.
    __device__ __forceinline__ void store(real* plane, int r, const Pair& value, real& probe) const {
        if (!owns[0] || tile.y0 - 2 + r >= tile.y1) return;
        probe = fma(value.cell[0], real(0), probe);
        if (PAIRED_ACCESS || owns[1]) probe = fma(value.cell[1], real(0), probe);
        if (PAIRED_ACCESS) {
            *reinterpret_cast<Pair*>(plane + rows[r]) = value;
        } else {
            plane[rows[r]] = value.cell[0];
            if (owns[1]) plane[rows[r] + 1] = value.cell[1];
        }
    }
};

// The advection weights of a warp's rows, from two cells west to two cells east. Volatile, or the
// compiler would hoist them out of the march into registers that are not there.
using FlowWeights = volatile real (*)[5];

__device__ __forceinline__ void load_flow(const real* __restrict__ row_weights, const Tile& tile, FlowWeights flow) {
    for (int n = threadIdx.x; n < ROWS * 5; n += 32)
        flow[n / 5][n % 5] = row_weights[i64(min(tile.y0 + n / 5, tile.y1 - 1)) * 5 + n % 5];
    __syncwarp();
}

// Adds what the new psi takes from the old one within its own plane. `r` counts the tile's rows.
__device__ __forceinline__ void add_transport(const Coefficients& c, FlowWeights flow, const Patch<ROWS + 4>& psi, int r,
                                              Pair& sum) {
    const int row = r + 2;
    const auto add_reach = [&](real west_weight, const Pair& west, real east_weight, const Pair& east) {
#pragma unroll
        for (int i = 0; i < 2; i++)
            sum.cell[i] = add_advected(west_weight, west.cell[i], east_weight, east.cell[i], sum.cell[i]);
    };
    const real retention = ADVECTION_REACH ? real(flow[r][2]) : c.retention;
#pragma unroll
    for (int i = 0; i < 2; i++) sum.cell[i] = add_retained(retention, psi.at[row].cell[i], sum.cell[i]);
    if (ADVECTION_REACH >= 1) add_reach(flow[r][1], psi.west[row], flow[r][3], psi.east[row]);
    if (ADVECTION_REACH >= 2) {
        const Pair far_west = {{from_west(psi.at[row].cell[0]), psi.west[row].cell[0]}};
        const Pair far_east = {{psi.east[row].cell[1], from_east(psi.at[row].cell[1])}};
        add_reach(flow[r][0], far_west, flow[r][4], far_east);
    }
#pragma unroll
    for (int i = 0; i < 2; i++) {
        if (ELECTRIC_AXIS == 0) sum.cell[i] = add_electric(c, psi.pair(row, i), sum.cell[i]);
        if (ELECTRIC_AXIS == 1)
            sum.cell[i] = add_electric(c, psi.at[row - 1].cell[i] + psi.at[row + 1].cell[i], sum.cell[i]);
    }
}

// Adds the noise of plane k, which has been drawn.
template <bool AT_BOUNDARY>
__device__ __forceinline__ void add_plane_noise(const real* __restrict__ old_psi, const Scheme& s, const Coefficients& c,
                                                const Cursor& at, int k, const TileNoise& noise, Pair (&sums)[ROWS]) {
#pragma unroll
    for (int r = 0; r < ROWS; r++)
#pragma unroll
        for (int i = 0; i < 2; i++) sums[r].cell[i] = add_noise(c, noise.net(r, i), sums[r].cell[i]);
    if (!(SEAM && AT_BOUNDARY && s.at_seam[0] && at.tile.y0 == 0)) return;
    const Block& b = s.block;
    const real* levels = old_psi + b.stored() + strip_row(b, NOISE_ROW, k) + b.x.origin;
#pragma unroll
    for (int i = 0; i < 2; i++)
        sums[0].cell[i] = add_noise_from_below(c, levels[clamp(at.x + i, 0, b.x.cells - 1)], sums[0].cell[i]);
}

// Adds the terms of plane k's potential that differ from place to place. One test for a wall serves a whole column,
// row or plane.
template <bool AT_BOUNDARY>
__device__ __forceinline__ void add_local_terms(const real* __restrict__ lines, const Scheme& s, const Instant& now,
                                                const Cursor& at, int k, const Patch<ROWS + 4>& psi,
                                                const Pair (&template_rows)[ROWS + 2], Pair (&gamma)[ROWS + 2]) {
    const Block& b = s.block;
    const int y = at.tile.y0 - 1;
    const auto attract = [&](int r, int i, real affinity) {
        gamma[r].cell[i] = add_attraction(now.coefficients, affinity, psi.at[r + 1].cell[i], gamma[r].cell[i]);
    };
#pragma unroll
    for (int r = 0; r < ROWS + 2; r++) {
        const Pair affinities = AT_BOUNDARY ? at.in_order(template_rows[r]) : template_rows[r];
#pragma unroll
        for (int i = 0; i < 2; i++) {
            if (TAU_AXIS >= 0)
                gamma[r].cell[i] = add_quench(tau_at(lines, b, now, at.x + i, y + r, k), psi.at[r + 1].cell[i], gamma[r].cell[i]);
            if (TEMPLATE) attract(r, i, affinities.cell[i]);
        }
    }
    if (!AT_BOUNDARY) return;
    // A pair lies at one wall at most, as a lattice has four cells or more.
    const int x_sides[2] = {b.x.wall_side(at.x), b.x.wall_side(at.x + 1)}, x_side = max(x_sides[0], x_sides[1]);
    if (WALLS_X && x_side >= 0)
#pragma unroll
        for (int r = 0; r < ROWS + 2; r++) {
            const real affinity = wall_affinity(s, 0, x_side, b.y, y + r, b.z, k);
#pragma unroll
            for (int i = 0; i < 2; i++)
                if (x_sides[i] >= 0) attract(r, i, affinity);
        }
#pragma unroll
    for (int r = 0; r < ROWS + 2; r++)
        if (const int side = b.y.wall_side(y + r); WALLS_Y && side >= 0)
#pragma unroll
            for (int i = 0; i < 2; i++) attract(r, i, wall_affinity(s, 1, side, b.x, at.x + i, b.z, k));
    if (const int side = b.z.wall_side(k); WALLS_Z && side >= 0)
#pragma unroll
        for (int r = 0; r < ROWS + 2; r++)
#pragma unroll
            for (int i = 0; i < 2; i++) attract(r, i, wall_affinity(s, 2, side, b.x, at.x + i, b.y, y + r));
}

// Beyond the sheared boundary the potential is not computed: it waits in psi's outer ghost row.
__device__ __forceinline__ void load_seam_potential(const Scheme& s, const Cursor& at, const real* plane,
                                                    Pair (&gamma)[ROWS + 2]) {
    if (s.at_seam[0] && at.tile.y0 == 0) gamma[0] = at.load(plane, 0);
    if (!s.at_seam[1] || at.tile.y1 != s.block.y.cells) return;
    const Pair ghost = at.load(plane, ROWS + 3);
#pragma unroll
    for (int r = 2; r < ROWS + 2; r++)
        if (at.tile.y0 - 1 + r == at.tile.y1) gamma[r] = ghost;
}

// Returns NaN if a result is not finite. Tiles away from walls and the seam get a copy without their tests.
template <bool AT_BOUNDARY, bool NARROW>
__device__ __forceinline__ real march(const real* __restrict__ old_psi, real* __restrict__ new_psi,
                                      const real* __restrict__ lines, const Scheme& s, const Instant& now, const Tile& tile,
                                      FlowWeights flow, FaceLevels& levels) {
    constexpr int LAG = THREE_D ? 1 : 0;  // planes from psi to the potential, and from there to the result
    const Coefficients& c = now.coefficients;
    const Share share = Share::of<NARROW>(tile);
    const Cursor at(s.block, tile, share.lane);
    // The last teams may have nothing to do.
    const auto within = [&](int k) { return NARROW ? min(k, tile.z1 + 1) : k; };
    const auto plane_start = [&](int k) { return s.block.z.slot(within(k)) * s.block.plane_size(); };

    // A `sum` lacks only the next plane's share; a `carry` starts the sum after it.
    Pair gamma_sum[ROWS + 2] = {}, gamma_carry[ROWS + 2] = {}, psi_sum[ROWS] = {}, psi_carry[ROWS] = {};
    Pair incoming[ROWS + 4], plane_below[ROWS] = {};
    const TileNoise noise = TileNoise::of<NARROW>(levels, s.block, tile, share.teams, share.team, at.x);
    real probe = 0;

    const auto fetch = [&](int k) {
        const real* plane = old_psi + plane_start(k);
#pragma unroll
        for (int r = 0; r < ROWS + 4; r++) incoming[r] = at.load(plane, r);
    };
    const auto first_of = [&](int team) { return tile.z0 + team * share.planes - 2 * LAG; };
    const int first = first_of(share.team), count = THREE_D ? share.planes + 4 : 1;
    fetch(first);
    if (ADVECTION_REACH) load_flow(lines + now.weights_start, tile, flow);
    for (int n = 0; n < count; n++) {
        const int k = first + n;
        Pair template_rows[ROWS + 2] = {};
        if (TEMPLATE) {
#pragma unroll
            for (int r = 0; r < ROWS + 2; r++) template_rows[r] = at.load(s.affinities + plane_start(k), r + 1);
            if (n + 2 < count) at.prefetch_rows(s.affinities + plane_start(k + 2));
        }
        // Drawn while the plane is still on its way, and before most registers are taken.
        const bool is_drawn = NOISE && n >= LAG && n < count - 2 * LAG;
        if (is_drawn) noise.draw(s, now, tile, [&](int team) { return within(first_of(team) + n); });
        if (AT_BOUNDARY)
#pragma unroll
            for (int r = 0; r < ROWS + 4; r++) incoming[r] = at.in_order(incoming[r]);
        const Patch<ROWS + 4> psi(incoming);
        if (n + 1 < count) fetch(k + 1);  // in flight while this plane is worked on
        if (n + 2 < count) at.prefetch_rows(old_psi + plane_start(k + 2));

        Pair gamma_rows[ROWS + 2];
#pragma unroll
        for (int r = 0; r < ROWS + 2; r++)
#pragma unroll
            for (int i = 0; i < 2; i++) {
                const PlaneSums sums = psi.sums(r + 1, i);
                const real lent = lent_to_next_planes(c.gradient, sums);
                const real sum = add_chemical_potential(c, sums, gamma_carry[r].cell[i]);
                gamma_rows[r].cell[i] = THREE_D ? gamma_sum[r].cell[i] + lent : sum;
                gamma_sum[r].cell[i] = sum;
                gamma_carry[r].cell[i] = lent;
            }
        add_local_terms<AT_BOUNDARY>(lines, s, now, at, within(k), psi, template_rows, THREE_D ? gamma_sum : gamma_rows);
        // No potential is complete yet. A field along z needs these planes all the same.
        if (THREE_D && ELECTRIC_AXIS != 2 && n < 2) continue;
        if (SEAM && AT_BOUNDARY) load_seam_potential(s, at, old_psi + plane_start(max(k - LAG, first)), gamma_rows);

        const Patch<ROWS + 2> gamma(gamma_rows);
        Pair result[ROWS];
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
#pragma unroll
            for (int i = 0; i < 2; i++) {
                const PlaneSums sums = gamma.sums(r + 1, i);
                const real lent = lent_to_next_planes(c.diffusion, sums);
                real sum = add_diffusion(c, sums, psi_carry[r].cell[i]);
                if (ELECTRIC_AXIS == 2) sum = add_electric(c, psi.at[r + 2].cell[i], sum);
                result[r].cell[i] = psi_sum[r].cell[i] + lent;
                psi_sum[r].cell[i] = sum;
                psi_carry[r].cell[i] = THREE_D ? lent : sum;
            }
            add_transport(c, flow, psi, r, psi_carry[r]);
            if (ELECTRIC_AXIS == 2) {
#pragma unroll
                for (int i = 0; i < 2; i++)
                    psi_carry[r].cell[i] = add_electric(c, plane_below[r].cell[i], psi_carry[r].cell[i]);
                plane_below[r] = psi.at[r + 2];
            }
        }
        if (is_drawn) add_plane_noise<AT_BOUNDARY>(old_psi, s, c, at, within(k), noise, psi_carry);

        if (n >= 4 * LAG && (!NARROW || k - 2 < tile.z1)) {
            real* plane = new_psi + (k - 2 * LAG + s.block.z.halo) * s.block.plane_size();
#pragma unroll
            for (int r = 0; r < ROWS; r++) at.store(plane, r + 2, THREE_D ? result[r] : psi_carry[r], probe);
        }
    }
    return probe;
}

__device__ inline bool at_boundary(const Scheme& s, const Tile& tile) {
    const Block& b = s.block;
    const auto reaches_wall = [](const Axis& axis, int first, int end) {
        return axis.wall_side(first - 1) >= 0 || axis.wall_side(end) >= 0;
    };
    return (WALLS_X && reaches_wall(b.x, tile.x0, tile.x1)) || (WALLS_Y && reaches_wall(b.y, tile.y0, tile.y1)) ||
           (WALLS_Z && reaches_wall(b.z, tile.z0, tile.z1)) ||
           (SEAM && ((s.at_seam[0] && tile.y0 == 0) || (s.at_seam[1] && tile.y1 == b.y.cells)));
}

extern "C" __global__ void __launch_bounds__(32 * WARPS, BLOCKS)
    step(const real* __restrict__ old_psi, real* __restrict__ new_psi, const Tile* __restrict__ tiles, unsigned tile_count,
         const real* __restrict__ lines, u64* first_non_finite_step, const Scheme s, const Instant now) {
    // The shuffle tells the compiler that a warp has one tile, which can then live in uniform registers.
    const unsigned index = blockIdx.x * WARPS + __shfl_sync(WHOLE_WARP, threadIdx.y, 0);
    if (index >= tile_count) return;
    const Tile tile = tiles[index];

    constexpr bool HAS_BOUNDARY = WALLS_X || WALLS_Y || WALLS_Z || SEAM;
    __shared__ real all_weights[WARPS][ROWS][5];
    const FlowWeights weights = all_weights[threadIdx.y];
    __shared__ FaceLevels all_levels[NOISE ? WARPS : 1];
    FaceLevels& levels = all_levels[NOISE ? threadIdx.y : 0];
    const bool is_narrow = NARROW_TILES && Share::lanes_of(tile) <= 16;
    const real probe = is_narrow              ? march<HAS_BOUNDARY, true>(old_psi, new_psi, lines, s, now, tile, weights, levels)
                       : at_boundary(s, tile) ? march<true, false>(old_psi, new_psi, lines, s, now, tile, weights, levels)
                                              : march<false, false>(old_psi, new_psi, lines, s, now, tile, weights, levels);
    if (probe != probe) atomicMin(first_non_finite_step, now.step + 1);
}
