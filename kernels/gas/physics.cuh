// The discrete equations, at one cell or node. The twin of src/models/gas/sweep/physics.rs, which explains the names.
#pragma once
#include "block.cuh"

struct Layout {
    u64 nx, ny, rays, wall_nodes, solved_moments;
    double parity;

    i64 rows() const { return ny > 0 ? ny : 1; }
    i64 cells() const { return nx * rows(); }
    i64 nodes() const { return (nx + 1) * (ny + 1); }
    i64 first_inflow() const { return solved_moments * cells(); }
    i64 node(i64 i, i64 j) const { return j * (nx + 1) + i; }
    double images() const { return ny == 0 ? 2 : 4; }
    i64 wall_column(i64 wall_node) const { return wall_node <= ny ? 0 : wall_node - ny; }
    i64 wall_row(i64 wall_node) const { return wall_node <= ny ? wall_node : 0; }

    template <typename Value> double mirrored(i64 i, i64 j, Value value) const {
        auto pair = [&](i64 j) { return value(i, j) + parity * value(nx - i, j); };
        return ny == 0 ? pair(j) : pair(j) + pair(ny - j);
    }

    template <typename Value> double cell_mean(i64 i, i64 j, Value value) const {
        auto pair = [&](i64 j) { return value(i, j) + value(i + 1, j); };
        return ny == 0 ? pair(j) / 2 : (pair(j) + pair(j + 1)) / 4;
    }

    // The sum over the one or two cells beside a node.
    template <typename Value> static double around(i64 node, i64 cells, Value value) {
        return (node > 0 ? value(node - 1) : 0) + (node < cells ? value(node) : 0);
    }

    double diffusion_source(i64 i, i64 j, double delta, const double* residual, const double* fluxes) const {
        const double inside = around(j, rows(), [&](i64 row) {
            return around(i, nx, [&](i64 column) { return residual[row * nx + column]; });
        }) / (ny == 0 ? 2 : 4);
        auto flux_x = [&](i64 j) { return fluxes[2 * j]; };
        auto flux_y = [&](i64 i) { return fluxes[2 * (i == 0 ? 0 : ny + i) + 1]; };
        double at_wall = 0;
        if (wall_nodes > 0 && i == 0) at_wall += ny == 0 ? flux_x(0) : around(j, ny, [&](i64 cell) { return flux_x(cell) + flux_x(cell + 1); }) / 4;
        if (wall_nodes > 0 && j == 0 && ny > 0) at_wall += around(i, nx, [&](i64 cell) { return flux_y(cell) + flux_y(cell + 1); }) / 4;
        return 2 * delta * (delta * inside + images() * at_wall);
    }
};

struct Terms {
    double delta, half_pressure, theta, of_heat_flux, wall, reflection, minus_old, tolerance;

    double source(int which, const Layout& layout, const double* unknowns, i64 cell) const {
        if (which == 0) return delta * unknowns[cell] + half_pressure;
        return of_heat_flux * (layout.solved_moments == 2 ? unknowns[layout.cells() + cell] : 0) - theta;
    }
};

struct Ray {
    double diagonal, west, south, heat, weights[2], scale, norm, to_march, from_march, fluxes[2];

    double inflow(const Terms& terms, double unknown) const { return to_march * unknown + scale * terms.wall; }
    double reflected(const Terms& terms, double outflow, double unknown) const {
        return terms.reflection * from_march * outflow - terms.minus_old * unknown;
    }
};

// A sweep of a batch runs only if all before it have changed u.
struct Batch {
    unsigned* changes;
    unsigned sweep;

    bool has_converged() const { return sweep > *changes; }
};

inline i64 thread_number() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
