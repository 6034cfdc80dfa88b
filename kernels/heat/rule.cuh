// What the cells around a node add to its equation. The twin of src/models/heat/rule.rs, which explains it.
// The host defines DIMENSIONS.
#pragma once
#include "block.cuh"

constexpr int LANES = 16, SINK = 0, LOAD = 1, WEIGHT = 2, LINKS = 3, NEIGHBORS = 2 * DIMENSIONS, MOST_COLUMNS = LINKS + NEIGHBORS + 1;
constexpr int SOURCE = 3, CAPACITY = 4, PROPERTIES = 5, STAIR_REACH = 8;
constexpr unsigned char CUT = 1, FIXED = 2, EXPOSED = 4, IN_VOID = 8, FATE_SHIFT = 4, DROPPED = 15;
constexpr unsigned short UNPAINTED = 0xFFFF;

struct Properties {
    double values[PROPERTIES];
};

struct Interface {
    u64 key;
    double resistance;
};

struct Exchange {
    u64 node, boundary;
    double film, load, resistance;
};

struct Terms {
    double sink, load, links[6], capacity, volume;
};

struct CutRow {
    u64 node;
    Terms terms;
};

struct Metric {
    u64 steps[3];
    i64 around[8];
    double spacing[3], areas[3], share, per_conductivity[3], fall[3];
    bool periodic[3], on_nodes;

    __device__ u64 neighbor(u64 node, int link) const { return link % 2 ? node + steps[link / 2] : node - steps[link / 2]; }
};

// The first of `count` places that is not before what is sought.
template <class IsBefore> __device__ inline u64 partition_point(u64 count, IsBefore is_before) {
    u64 low = 0;
    while (low < count) {
        const u64 middle = (low + count) / 2;
        if (is_before(middle)) low = middle + 1;
        else count = middle;
    }
    return low;
}

struct Rule {
    Block block;
    Metric metric;
    const unsigned short* materials;
    const Properties* table;
    const double* varying[PROPERTIES];
    unsigned char* flags;
    const Interface* interfaces;
    const Exchange* exchanges;
    const CutRow* cut_rows;
    u64 table_count, interface_count, exchange_count, cut_count;

    __device__ const Axis& axis_of(int axis) const { return axis == 0 ? block.x : axis == 1 ? block.y : block.z; }
    __device__ int entry(u64 cell) const { return min(int(materials[cell]), int(table_count) - 1); }
    __device__ bool is_solid(u64 cell) const { return table[entry(cell)].values[0] != 0; }
    __device__ bool is_dropped(u64 node) const { return flags[node] >> FATE_SHIFT == DROPPED; }

    __device__ double property(u64 cell, int property) const {
        const double value = table[entry(cell)].values[property];
        return isnan(value) ? varying[property][cell] : value;
    }

    __device__ bool exists(u64 node) const {
        if (is_dropped(node)) return false;
        if (flags[node] & CUT) return cut_row(node).volume != 0;
        bool is_any_solid = is_solid(node);
#pragma unroll
        for (int corner = 0; corner < 1 << DIMENSIONS; corner++)
            is_any_solid = is_any_solid || (metric.on_nodes && is_solid(node + metric.around[corner]));
        return is_any_solid;
    }

    __device__ Terms on_corner(u64 node) const {
        Terms terms = {};
#pragma unroll
        for (int corner = 0; corner < 1 << DIMENSIONS; corner++) {
            const u64 cell = node + metric.around[corner];
            if (!is_solid(cell)) continue;
#pragma unroll
            for (int axis = 0; axis < DIMENSIONS; axis++)
                terms.links[2 * axis + (corner >> axis & 1)] += property(cell, axis) * metric.per_conductivity[axis];
            terms.load += property(cell, SOURCE) * metric.share;
            terms.capacity += property(cell, CAPACITY) * metric.share;
            terms.volume += metric.share;
        }
        return terms;
    }

    __device__ Terms at_center(u64 cell) const {
        if (!is_solid(cell)) return {};
        Terms terms = {0, property(cell, SOURCE) * metric.share, {}, property(cell, CAPACITY) * metric.share, metric.share};
#pragma unroll
        for (int link = 0; link < NEIGHBORS; link++) {
            const u64 other = metric.neighbor(cell, link);
            if (!is_solid(other)) continue;
            const auto half = [&](u64 of) { return 0.5 * metric.spacing[link / 2] / property(of, link / 2); };
            const bool is_fixed = flags[cell] & FIXED, is_other_fixed = flags[other] & FIXED;
            const double own = half(cell), beyond = half(other);
            const double resistance = is_fixed == is_other_fixed ? own + beyond + contact(cell, other) : is_fixed ? beyond : own;
            terms.links[link] = metric.areas[link / 2] / resistance;
        }
        return terms;
    }

    __device__ double contact(u64 cell, u64 other) const {
        const u64 first = materials[cell], second = materials[other], key = min(first, second) << 16 | max(first, second);
        const u64 n = partition_point(interface_count, [&](u64 n) { return interfaces[n].key < key; });
        return n < interface_count && interfaces[n].key == key ? interfaces[n].resistance : 0;
    }

    __device__ const Terms& cut_row(u64 node) const {
        return cut_rows[partition_point(cut_count, [&](u64 n) { return cut_rows[n].node < node; })].terms;
    }

    __device__ double link(u64 node, int link, double plain) const {
        const u64 other = metric.neighbor(node, link);
        return flags[node] & CUT ? cut_row(node).links[link] : flags[other] & CUT ? cut_row(other).links[link ^ 1] : plain;
    }

    __device__ Terms inner_terms(u64 node) const {
        if (is_dropped(node)) return {};
        const Terms plain = metric.on_nodes ? on_corner(node) : at_center(node);
        if (cut_count == 0) return plain;
        Terms terms = flags[node] & CUT ? cut_row(node) : plain;
#pragma unroll
        for (int n = 0; n < NEIGHBORS; n++) terms.links[n] = link(node, n, plain.links[n]);
        return terms;
    }

    __device__ Terms terms(u64 node) const {
        Terms terms = inner_terms(node);
        if (!(flags[node] & EXPOSED)) return terms;
        u64 n = partition_point(exchange_count, [&](u64 n) { return exchanges[n].node < node; });
        for (; n < exchange_count && exchanges[n].node == node; n++) {
            terms.sink += exchanges[n].film;
            terms.load += exchanges[n].load;
        }
        return terms;
    }

    // The columns must be 0 beforehand.
    __device__ void set_columns(u64 node, double offset, double (&columns)[MOST_COLUMNS]) const {
        const Terms own = terms(node);
        if (own.volume == 0) return;
        columns[SINK] = own.sink;
        columns[LOAD] = own.load - own.sink * offset;
        columns[WEIGHT] = flags[node] & FIXED ? -0.0 : 1.0;
#pragma unroll
        for (int axis = 0; axis < DIMENSIONS; axis++) {
            if (axis_of(axis).total == 1) continue;
            const double lower = own.links[2 * axis], upper = own.links[2 * axis + 1];
            columns[LOAD] += metric.fall[axis] * (lower - upper);
            columns[LINKS + 2 * axis] = lower;
            columns[LINKS + 2 * axis + 1] = upper;
        }
        columns[LINKS + NEIGHBORS] = own.capacity;
    }

    __device__ int corners() const { return metric.on_nodes ? 1 << DIMENSIONS : 1; }

    __device__ u64 corner(u64 cell, int n) const {
        return cell + (n & 1) + (n >> 1 & 1) * metric.steps[1] + (n >> 2 & 1) * metric.steps[2];
    }

    __device__ int plain_corners(u64 cell) const {
        int count = 0;
        for (int n = 0; n < corners(); n++) count += !(flags[corner(cell, n)] & CUT);
        return count;
    }

    template <class Fall> __device__ double flux(u64 cell, const int (&place)[3], int axis, Fall fall) const {
        if (!metric.on_nodes) {
            const Terms own = inner_terms(cell);
            const double flows = own.links[2 * axis] * fall(cell - metric.steps[axis]) + own.links[2 * axis + 1] * fall(cell);
            return flows / (2 * metric.areas[axis]);
        }
        const double count = 1 << (DIMENSIONS - 1);
        if (is_dropped(cell)) return 0;
        if (plain_corners(cell) == corners()) {
            double falls = 0;
            for (int n = 0; n < 1 << DIMENSIONS; n++)
                if (!(n >> axis & 1)) falls += fall(corner(cell, n));
            return is_solid(cell) ? property(cell, axis) * falls * (1 / (count * metric.spacing[axis])) : 0;
        }
        double flows = 0;
        for (int n = 0; n < 1 << DIMENSIONS; n++) {
            if (n >> axis & 1) continue;
            const u64 node = corner(cell, n);
            double flow = link(node, 2 * axis + 1, on_corner(node).links[2 * axis + 1]) * fall(node);
            for (int across = 0; across < DIMENSIONS; across++) {
                const int index = place[across] + (n >> across & 1);
                if (across != axis && !metric.periodic[across] && (index == 0 || index == axis_of(across).total - 1)) flow *= 2;
            }
            flows += flow;
        }
        return flows / (count * metric.areas[axis]);
    }
};

template <class Holds> __device__ inline int count_stairs(Holds holds) {
    int count = 0;
    while (count < STAIR_REACH && holds(count + 1)) count++;
    return count;
}

template <class IsSolid> __device__ double stair_weight(int normal, const double (&spacing)[3], IsSolid is_solid) {
    const int axis = normal / 2, up = normal % 2 ? 1 : -1;
    double square = 1;
    for (int tangent = 0; tangent < DIMENSIONS; tangent++) {
        if (tangent == axis) continue;
        const auto filled = [&](int along, int height) {
            int offset[3];
            for (int n = 0; n < 3; n++) offset[n] = n == tangent ? along : n == axis ? height * up : 0;
            return is_solid(offset);
        };
        int length = 1, steps[2];
        for (int way = -1; way <= 1; way += 2) {
            const int run = count_stairs([&](int n) { return filled(n * way, 0) && !filled(n * way, 1); });
            const int last = run * way, next = last + way;
            const int rise = count_stairs([&](int n) { return filled(next, n) && !filled(last, n); });
            const int drop = count_stairs([&](int n) { return filled(last, 1 - n) && !filled(next, 1 - n); });
            length += run;
            steps[way > 0] = run == STAIR_REACH ? 0 : rise > 0 ? rise : -drop;
        }
        for (int& step : steps) step = min(length, max(step, -step)) <= 2 ? step : 0;
        const double slope = double(steps[1] - steps[0]) * spacing[axis] / (double(2 * length) * spacing[tangent]);
        square += slope * slope;
    }
    return 1 / sqrt(square);
}
