// The passes around the march: the walls, the moments, the diffusion correction and the Krylov sums.
// Blocks have THREADS threads.
#include "gas/physics.cuh"
#include "warp.cuh"

extern "C" __global__ void find_inflow(const Layout layout, const Terms terms, const Batch batch, const Ray* rays, const double* unknowns, real* inflow) {
    const i64 at = thread_number();
    if (batch.has_converged() || at >= layout.wall_nodes * layout.rays) return;
    inflow[at] = rays[at % layout.rays].inflow(terms, unknowns[layout.first_inflow() + at]);
}

// Turns the outflow into the inflow of `result`, and adds the sums at the wall nodes. A block takes one of those.
extern "C" __global__ void reflect(const Layout layout, const Terms terms, const Batch batch, const Ray* rays, const double* unknowns,
                                   const real* outflow, double* result, double* sums) {
    if (batch.has_converged()) return;
    const i64 wall_node = blockIdx.x, first = layout.first_inflow() + wall_node * layout.rays;
    const bool is_corner = wall_node == 0 && layout.ny > 0;
    double totals[4] = {};
    for (i64 n = threadIdx.x; n < layout.rays; n += THREADS) {
        const Ray& ray = rays[n];
        const double unknown = unknowns[first + n], inflow = ray.inflow(terms, unknown);
        const double leaving = is_corner ? ray.inflow(terms, unknowns[first + (layout.wall_nodes - 1) * layout.rays + n]) : outflow[wall_node * layout.rays + n];
        const double change = ray.reflected(terms, leaving, unknown);
        result[first + n] = change;
        for (int k = 0; k < 2; k++) totals[k] += ray.weights[k] * inflow;
        for (int k = 0; k < 2; k++) totals[2 + k] += ray.fluxes[k] * change;
    }
    block_sums<THREADS>(totals);
    for (int k = 0; k < 2 && threadIdx.x == 0; k++) {
        sums[k * layout.nodes() + layout.node(layout.wall_column(wall_node), layout.wall_row(wall_node))] = totals[k];
        sums[2 * (layout.nodes() + wall_node) + k] = totals[2 + k];
    }
}

// The moments at the nodes, and the cells of `result`. blockIdx.y is the moment.
extern "C" __global__ void finish(const Layout layout, const Terms terms, const Batch batch, const double* __restrict__ sums,
                                  const double* __restrict__ unknowns, double* __restrict__ moments, double* __restrict__ result) {
    const i64 node = thread_number(), i = node % (layout.nx + 1), j = node / (layout.nx + 1), first = blockIdx.y * layout.nodes();
    if (batch.has_converged() || node >= layout.nodes()) return;
    auto moment = [&](i64 i, i64 j) { return layout.mirrored(i, j, [&](i64 i, i64 j) { return sums[first + layout.node(i, j)]; }); };
    const double value = moment(i, j);
    const bool has_changed = blockIdx.y == 0 && fabs(value - moments[node]) > terms.tolerance * fabs(value);
    if (has_changed && *batch.changes == batch.sweep) *batch.changes = batch.sweep + 1;
    moments[first + node] = value;
    const i64 cell = blockIdx.y * layout.cells() + j * layout.nx + i;
    if (blockIdx.y < layout.solved_moments && i < layout.nx && j < layout.rows()) result[cell] = layout.cell_mean(i, j, moment) - terms.minus_old * unknowns[cell];
}

// The twin of the type in src/models/gas/sweep/diffusion.rs.
struct Shape {
    u64 short_nodes, long_nodes, modes, strides[2];

    i64 index(i64 i, i64 j) const { return i * strides[0] + j * strides[1]; }
};

extern "C" __global__ void diffusion_source(const Layout layout, const Terms terms, const Shape shape,
                                            const double* residual, const double* sums, double* nodes) {
    const i64 node = thread_number(), i = node % (layout.nx + 1), j = node / (layout.nx + 1);
    if (node < layout.nodes()) nodes[shape.index(i, j)] = layout.diffusion_source(i, j, terms.delta, residual, sums + 2 * layout.nodes());
}

// From nodes to modes along the shorter axis, or back: a matrix product, in tiles of 32 by 32.
extern "C" __global__ void transform(const Shape shape, const double* __restrict__ eigenvectors, unsigned to_modes, const double* __restrict__ from,
                                     double* __restrict__ to) {
    constexpr int SIDE = 32, EACH = SIDE * SIDE / THREADS;
    __shared__ double left[SIDE][SIDE], right[SIDE][SIDE + 1];
    const i64 inner = to_modes ? shape.short_nodes : shape.modes, columns = to_modes ? shape.modes : shape.short_nodes;
    const i64 first_row = i64(blockIdx.x) * SIDE, first_column = i64(blockIdx.y) * SIDE;
    const int x = threadIdx.x % SIDE, first_y = threadIdx.x / SIDE * EACH;
    double sums[EACH] = {};
    for (i64 first = 0; first < inner; first += SIDE) {
        __syncthreads();
#pragma unroll
        for (int y = first_y; y < first_y + EACH; y++) {
            left[y][x] = first_row + y < shape.long_nodes && first + x < inner ? from[(first_row + y) * inner + first + x] : 0;
            const i64 node = (to_modes ? first : first_column) + y, mode = (to_modes ? first_column : first) + x;
            (to_modes ? right[y][x] : right[x][y]) = node < shape.short_nodes && mode < shape.modes ? eigenvectors[node * shape.modes + mode] : 0;
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < SIDE; k++)
            for (int n = 0; n < EACH; n++) sums[n] = fma(left[first_y + n][k], right[k][x], sums[n]);
    }
    for (int n = 0; n < EACH; n++)
        if (first_row + first_y + n < shape.long_nodes && first_column + x < columns) to[(first_row + first_y + n) * columns + first_column + x] = sums[n];
}

// Thomas's algorithm, with a block for each mode. Each of its two recurrences is a chain of maps x -> a x + b, so
// a thread composes those of its own stretch, and a scan joins the stretches.
extern "C" __global__ void solve_modes(const Shape shape, const double* __restrict__ off_diagonals, const double* __restrict__ pivots, double* values) {
    struct Map {
        double factor, offset;
        Map after(Map first) const { return {factor * first.factor, fma(factor, first.offset, offset)}; }
    };
    __shared__ Map maps[THREADS];
    const i64 me = threadIdx.x, stretch = (shape.long_nodes + THREADS - 1) / THREADS, first = me * stretch;
    const i64 end = min(first + stretch, i64(shape.long_nodes));
    const double off_diagonal = off_diagonals[blockIdx.x];
    for (int is_back = 0; is_back < 2; is_back++) {
        auto each_node = [&](auto work) {
            for (i64 n = first; n < end; n++) {
                const i64 at = (is_back ? shape.long_nodes - 1 - n : n) * shape.modes + blockIdx.x;
                work(at, -off_diagonal * pivots[at], is_back ? values[at] : values[at] * pivots[at]);
            }
        };
        Map own = {1, 0};
        each_node([&](i64, double a, double b) { own = Map{a, b}.after(own); });
        for (int reach = 1; reach < 2 * THREADS; reach *= 2) {
            __syncthreads();
            maps[me] = own;
            __syncthreads();
            if (me >= reach) own = own.after(maps[me - reach]);
        }
        double last = me > 0 ? maps[me - 1].offset : 0;
        each_node([&](i64 at, double a, double b) { values[at] = last = fma(a, last, b); });
        __syncthreads();
    }
}

// Rounding must not break the symmetry that the march assumes, or the iteration stalls.
extern "C" __global__ void add_correction(const Layout layout, const Terms terms, const Shape shape, const Ray* rays, const double* nodes, double* residual) {
    auto phi = [&](i64 i, i64 j) { return layout.mirrored(i, j, [&](i64 i, i64 j) { return nodes[shape.index(i, j)]; }) / layout.images(); };
    const i64 at = thread_number(), inflow = at - layout.cells(), wall_node = inflow / i64(layout.rays);
    if (inflow < 0) residual[at] += layout.cell_mean(at % layout.nx, at / layout.nx, phi);
    else if (wall_node < layout.wall_nodes)
        residual[layout.first_inflow() + inflow] +=
            rays[inflow % layout.rays].norm * (fabs(terms.reflection) * phi(layout.wall_column(wall_node), layout.wall_row(wall_node)));
}

struct Basis {
    const double* vectors[MOST_VECTORS];
    double factors[MOST_VECTORS];
};

// Each block's part of the dot product with vector blockIdx.y.
extern "C" __global__ void dots(const double* vector, const Basis basis, i64 first, i64 end, double* parts) {
    const double* const other = basis.vectors[blockIdx.y];
    double sum[1] = {};
#pragma unroll 4
    for (i64 at = first + thread_number(); at < end; at += i64(gridDim.x) * THREADS) sum[0] = fma(vector[at], other[at], sum[0]);
    block_sums<THREADS>(sum);
    if (threadIdx.x == 0) parts[blockIdx.y * gridDim.x + blockIdx.x] = sum[0];
}

extern "C" __global__ void combine(double* vector, double own, const Basis basis, unsigned count, i64 length) {
    const i64 at = thread_number();
    if (at >= length) return;
    double sum = own == 0 ? 0 : own * vector[at];
    for (unsigned n = 0; n < count; n++) sum = fma(basis.factors[n], basis.vectors[n][at], sum);
    vector[at] = sum;
}
