// The discrete equations, at one cell or node. The twin of src/models/gas/physics.rs, which explains the names.
#pragma once
#include "block.cuh"

enum Mirror : u64 { UNMIRRORED, EVEN, ODD };

struct Layout {
    i64 nx, ny, rays, places, carried;
    Mirror mirror;

    i64 rows() const { return ny > 0 ? ny : 1; }
    i64 cells() const { return nx * rows(); }
    i64 nodes() const { return (nx + 1) * (ny + 1); }
    i64 first_inflow() const { return carried * cells(); }
    i64 node(i64 i, i64 j) const { return j * (nx + 1) + i; }
    double images() const { return mirror == UNMIRRORED ? 1 : ny == 0 ? 2 : 4; }
    i64 column_of_place(i64 place) const { return place <= ny ? 0 : place - ny; }
    i64 row_of_place(i64 place) const { return place <= ny ? place : 0; }

    template <typename Value> double mirrored(i64 i, i64 j, Value value) const {
        if (mirror == UNMIRRORED) return value(i, j);
        auto pair = [&](i64 j) { return value(i, j) + (mirror == ODD ? -1 : 1) * value(nx - i, j); };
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

    double diffusion_source(i64 i, i64 j, double delta, const double* shares, const double* residual, const double* fluxes) const {
        const double inside = around(j, rows(), [&](i64 row) {
            return around(i, nx, [&](i64 column) { return shares[row * nx + column] * residual[row * nx + column]; });
        }) / (ny == 0 ? 2 : 4);
        auto flux_x = [&](i64 j) { return fluxes[2 * j]; };
        auto flux_y = [&](i64 i) { return fluxes[2 * (i == 0 ? 0 : ny + i) + 1]; };
        double at_wall = 0;
        if (places > 0 && i == 0) at_wall += ny == 0 ? flux_x(0) : around(j, ny, [&](i64 cell) { return flux_x(cell) + flux_x(cell + 1); }) / 4;
        if (places > 0 && j == 0 && ny > 0) at_wall += around(i, nx, [&](i64 cell) { return flux_y(cell) + flux_y(cell + 1); }) / 4;
        return 2 * delta * (delta * inside + images() * at_wall);
    }
};

struct Terms {
    double delta, half_pressure, theta, of_heat_flux, wall, reflection, less, tolerance;

    double source(int which, const Layout& layout, double share, const double* unknowns, i64 cell) const {
        if (which == 0) return share * (delta * unknowns[cell] + half_pressure);
        return share * (of_heat_flux * (layout.carried == 2 ? unknowns[layout.cells() + cell] : 0) - theta);
    }
};

struct Ray {
    double diagonal, west, south, heat, weights[2], scale, norm, to_march, from_march, fluxes[2];

    double inflow(const Terms& terms, double unknown) const { return to_march * unknown + scale * terms.wall; }
};

// Sweep `turn` of a batch runs only if all before it have changed u.
struct Gate {
    unsigned* changes;
    unsigned turn;

    bool is_shut() const { return turn > *changes; }
};

inline i64 thread_number() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
