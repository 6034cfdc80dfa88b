// The passes that set up a body, and that read its results. src/models/heat/assembler.rs says what each does.
#include "exact_sum.cuh"
#include "heat/rule.cuh"

// A box of cells, and where it lies in an array.
struct Slab {
    u64 start, row, plane, size[3];

    __device__ u64 cells() const { return size[0] * size[1] * size[2]; }
    __device__ u64 offset(u64 n) const { return start + n % size[0] + n / size[0] % size[1] * row + n / size[0] / size[1] * plane; }
};

struct Span {
    unsigned start, end, material, label;
};

struct Palette {
    const double* values;
    const unsigned short* materials;
    unsigned char *labels_met, *materials_met;
    u64 count;
};

struct Around {
    u64 node;
    unsigned short materials[8];
};

struct Stair {
    int cell[3], normal;
};

struct Held {
    double temperatures[16];
};

// Exact sums, each in several copies, so that the threads of a warp do not add to one word.
struct Sums {
    u64* words;
    u64 count, copies;

    __device__ void add(u64 sum, double term) const { add_exactly(words + (threadIdx.x % copies * count + sum) * EXACT_SUM_WORDS, term); }
};

constexpr unsigned char FACES = 1, NODES = 2, LOADED = 1, KEPT = 2;

__device__ inline u64 thread() { return u64(blockIdx.x) * blockDim.x + threadIdx.x; }

// Most threads find that they have nothing to add, and spare the atomic.
__device__ inline void raise_to(u64* largest, u64 value) {
    if (value > __ldcg(largest)) atomicMax(largest, value);
}

// A word that starts as 0 keeps the complement of the least value.
__device__ inline void lower_to(u64* not_least, u64 value) { raise_to(not_least, ~value); }

// An integer that sorts as the value does.
__device__ inline u64 ordered_key(double value) {
    const i64 bits = __double_as_longlong(value);
    return u64(bits) ^ (u64(bits >> 63) | 1ull << 63);
}

__device__ inline void widen(u64* range, double value) {
    lower_to(range, ordered_key(value));
    raise_to(range + 1, ordered_key(value));
}

__device__ inline void set_place(const Rule& rule, u64 node, int (&place)[3]) {
    const Block& b = rule.block;
    const u64 slots[3] = {node % b.x.stored(), node / b.x.stored() % b.y.stored(), node / b.plane_size()};
    for (int axis = 0; axis < 3; axis++) place[axis] = int(slots[axis]) - rule.axis_of(axis).halo + rule.axis_of(axis).origin;
}

extern "C" __global__ void paint(const Slab slab, unsigned short* canvas, bool is_blank, const double* marks, const Palette palette,
                                 const unsigned* row_starts, const Span* spans) {
    const u64 n = thread();
    if (n >= slab.cells()) return;
    unsigned short& cell = canvas[slab.offset(n)];
    if (is_blank) cell = UNPAINTED;
    const double mark = marks ? marks[n] : 0;
    const u64 label = partition_point(palette.count, [&](u64 label) { return palette.values[label] < mark; });
    if (label == palette.count || palette.values[label] != mark) return;
    if (!palette.labels_met[label]) palette.labels_met[label] = 1;
    // Counted from 1, an unpainted cell is 0, and the later material is the larger.
    unsigned short last = max((cell + 1) & 0xFFFF, (palette.materials[label] + 1) & 0xFFFF);
    const u64 row = n / slab.size[0], x = n % slab.size[0];
    for (unsigned s = row_starts[row]; s < row_starts[row + 1]; s++) {
        const Span span = spans[s];
        if (span.label != label || x < span.start || x >= span.end) continue;
        if (!palette.materials_met[span.material]) palette.materials_met[span.material] = 1;
        last = max(unsigned(last), span.material + 1);
    }
    cell = last - 1;
}

extern "C" __global__ void copy_where(const Rule rule, const Slab slab, const double* values, const unsigned char* wanted, double above,
                                      double* to, u64* fault) {
    const u64 n = thread();
    if (n >= slab.cells() || !wanted[rule.entry(slab.offset(n))]) return;
    to[slab.offset(n)] = values[n];
    if (!isfinite(values[n]) || values[n] <= above) lower_to(fault, n);
}

extern "C" __global__ void count_cells(const Rule rule, const Slab cells, u64* corners, u64 copies, const Sums sums) {
    if (thread() >= cells.cells()) return;
    const u64 cell = cells.offset(thread());
    if (!rule.is_solid(cell) || rule.is_dropped(cell)) return;
    const int count = rule.plain_corners(cell), entry = rule.entry(cell);
    atomicAdd(corners + threadIdx.x % copies * rule.table_count + entry, u64(count));
    for (int property = 0; property <= SOURCE; property++)
        if (isnan(rule.table[entry].values[property])) sums.add(property, rule.varying[property][cell] * count);
}

extern "C" __global__ void list_nodes(const Rule rule, const Slab nodes, const unsigned char* wanted, unsigned sides, bool wants_all,
                                      Around* list, u64* count) {
    if (thread() >= nodes.cells()) return;
    Around around = {nodes.offset(thread())};
    int wants = 0, solids = 0, place[3];
    const int cells = rule.metric.on_nodes ? 1 << DIMENSIONS : NEIGHBORS + 1;
#pragma unroll
    for (int n = 0; n < 8; n++) {
        if (n >= cells) break;
        const u64 cell = around.node + rule.metric.around[n];
        around.materials[n] = rule.materials[cell];
        wants |= wanted[rule.entry(cell)];
        solids += rule.is_solid(cell);
    }
    if (rule.flags[around.node] & CUT || !rule.exists(around.node)) return;
    set_place(rule, around.node, place);
    for (int side = 0; side < NEIGHBORS; side++)
        if (sides >> side & 1 && place[side / 2] == side % 2 * (rule.axis_of(side / 2).total - 1)) wants |= FACES;
    if (!(wants_all || wants & NODES || (wants & FACES && solids < cells))) return;
    const u64 slot = atomicAdd(count, 1ull);
    if (list) list[slot] = around;
}

extern "C" __global__ void weigh_stairs(const Rule rule, const Slab slab, const unsigned short* canvas, const Stair* stairs, u64 count,
                                        double* weights) {
    if (thread() >= count) return;
    const Stair stair = stairs[thread()];
    weights[thread()] = stair_weight(stair.normal, rule.metric.spacing, [&](const int (&offset)[3]) {
        const auto index = [&](int axis) { return u64(clamp(stair.cell[axis] + offset[axis], 0, int(slab.size[axis]) - 1)); };
        const int material = canvas[slab.start + index(0) + index(1) * slab.row + index(2) * slab.plane];
        return rule.table[min(material, int(rule.table_count) - 1)].values[0] != 0;
    });
}

extern "C" __global__ void terms_at(const Rule rule, const u64* nodes, u64 count, Terms* terms) {
    if (thread() < count) terms[thread()] = rule.inner_terms(nodes[thread()]);
}

// Union-find without locks (Jaiganesh and Burtscher 2018). Each node keeps how far below it its parent lies, so zeros are roots.
__device__ inline unsigned root_of(unsigned* gaps, unsigned node) {
    for (unsigned gap = __ldcg(gaps + node); gap; gap = __ldcg(gaps + node)) {
        const unsigned further = __ldcg(gaps + node - gap);
        if (further) __stcg(gaps + node, gap + further);
        node -= gap + further;
    }
    return node;
}

extern "C" __global__ void join_nodes(const Rule rule, const Slab nodes, unsigned* gaps) {
    if (thread() >= nodes.cells()) return;
    const u64 node = nodes.offset(thread());
    const Terms terms = rule.inner_terms(node);
    int place[3];
    set_place(rule, node, place);
#pragma unroll
    for (int axis = 0; axis < DIMENSIONS; axis++) {
        if (terms.links[2 * axis] == 0 || place[axis] == rule.axis_of(axis).origin) continue;
        unsigned first = node, second = node - rule.metric.steps[axis];
        do {
            const unsigned one = root_of(gaps, first), other = root_of(gaps, second);
            first = max(one, other), second = min(one, other);
        } while (first != second && atomicCAS(gaps + first, 0u, first - second) != 0);
    }
}

extern "C" __global__ void name_parts(const Rule rule, const Slab nodes, unsigned* gaps, unsigned* roots, unsigned char* fates) {
    if (thread() >= nodes.cells()) return;
    const u64 node = nodes.offset(thread());
    roots[node] = root_of(gaps, node);
    if (rule.inner_terms(node).load != 0) fates[roots[node]] = LOADED;
}

extern "C" __global__ void settle(const Rule rule, const Slab nodes, const unsigned* roots, const unsigned char* fates, bool may_drop,
                                  u64* fault) {
    const u64 n = thread(), node = nodes.offset(n);
    if (n >= nodes.cells() || !rule.exists(node)) return;
    const unsigned char fate = fates[roots[node]];
    if (!(fate & KEPT) && (fate & LOADED || !may_drop)) lower_to(fault, n);
    rule.flags[node] |= (fate & KEPT ? fate >> FATE_SHIFT : DROPPED) << FATE_SHIFT;
}

// The words are the nodes, the free ones, and the explicit limit. The counts are in copies, as sums are.
extern "C" __global__ void measure(const Rule rule, const Slab nodes, double inertia, bool is_for_sor, u64* words, const Sums sums) {
    if (thread() >= nodes.cells()) return;
    const u64 node = nodes.offset(thread());
    const Terms terms = rule.terms(node);
    if (terms.volume == 0) return;
    words += threadIdx.x % sums.copies * 3;
    atomicAdd(words, 1ull);
    sums.add(0, terms.volume);
    if (rule.flags[node] & FIXED) return;
    atomicAdd(words + 1, 1ull);
    double sink = terms.sink + terms.capacity * inertia, diagonal = terms.sink;
#pragma unroll
    for (int link = 0; link < NEIGHBORS; link++) {
        diagonal += terms.links[link];
        if (rule.flags[rule.metric.neighbor(node, link)] & FIXED) sink += terms.links[link];
    }
    if (terms.capacity != 0) lower_to(words + 2, __double_as_longlong(terms.capacity / diagonal));
    if (!is_for_sor) return;
    sums.add(1, sink);
    sums.add(2, diagonal + terms.capacity * inertia);
}

__device__ inline u64 segments_in_row(const Rule& rule) { return (rule.block.x.cells + LANES - 1) / LANES; }

// A lane of a segment, whose columns stay 0 beyond the end of its row.
__device__ inline void set_lane(const Rule& rule, u64 segment, int lane, double offset, double (&columns)[MOST_COLUMNS]) {
    const Block& b = rule.block;
    const u64 row = segment / segments_in_row(rule), i = segment % segments_in_row(rule) * LANES + lane;
    if (i < b.x.cells) rule.set_columns(b.row_start(row % b.y.cells, row / b.y.cells) + b.x.halo + i, offset, columns);
}

// The finalizer of SplitMix64.
__device__ inline u64 mixed(u64 bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ull;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBull;
    return bits ^ bits >> 31;
}

// Two words for each segment, which are sums over its lanes. With 128 bits, no two hashes are equal by chance.
extern "C" __global__ void hash_segments(const Rule rule, u64 segments, u64* hashes) {
    if (thread() >= segments * LANES) return;
    double columns[MOST_COLUMNS] = {};
    set_lane(rule, thread() / LANES, thread() % LANES, 0, columns);
    u64 first = thread() % LANES, second = ~first;
#pragma unroll
    for (int n = 0; n < MOST_COLUMNS; n++) {
        first = mixed(first + 0x9E3779B97F4A7C15ull ^ __double_as_longlong(columns[n]));
        second = mixed(second * 0xD1342543DE82EF95ull + __double_as_longlong(columns[n]));
    }
    atomicAdd(hashes + thread() / LANES * 2, first);
    atomicAdd(hashes + thread() / LANES * 2 + 1, second);
}

// The first segment to claim a slot for its hash owns a brick. `slots` has twice as many places as there are segments.
extern "C" __global__ void claim_bricks(u64 segments, const u64* hashes, unsigned* slots, unsigned* index, unsigned* numbers,
                                        unsigned* owners, unsigned* count) {
    const u64 segment = thread();
    if (segment >= segments) return;
    unsigned owner = segment;
    for (u64 slot = hashes[2 * segment] % (2 * segments);; slot = (slot + 1) % (2 * segments)) {
        unsigned found = __ldcg(slots + slot);
        if (!found) found = atomicCAS(slots + slot, 0u, unsigned(segment + 1));
        if (!found) break;
        if (hashes[2 * (found - 1ull)] != hashes[2 * segment] || hashes[2 * (found - 1ull) + 1] != hashes[2 * segment + 1]) continue;
        owner = found - 1;
        break;
    }
    index[segment] = owner;
    if (owner != segment) return;
    numbers[segment] = atomicAdd(count, 1u);
    owners[numbers[segment]] = segment;
}

extern "C" __global__ void number_bricks(u64 segments, const unsigned* numbers, unsigned* index) {
    if (thread() < segments) index[thread()] = numbers[index[thread()]];
}

extern "C" __global__ void fill_bricks(const Rule rule, const unsigned* owners, u64 count, int width, double offset, real* bricks) {
    const u64 brick = thread() / LANES, lane = thread() % LANES;
    if (brick >= count) return;
    double columns[MOST_COLUMNS] = {};
    set_lane(rule, owners[brick], lane, offset, columns);
#pragma unroll
    for (int n = 0; n < MOST_COLUMNS; n++)
        if (n < width) bricks[(brick * width + n) * LANES + lane] = columns[n];
}

extern "C" __global__ void start(const Rule rule, const Slab nodes, const double* values, const Held held, real* to, u64* fault) {
    const u64 n = thread();
    if (n >= nodes.cells()) return;
    const u64 node = nodes.offset(n);
    const int fate = rule.flags[node] >> FATE_SHIFT;
    const bool exists = rule.exists(node);
    const double value = values && fate == 0 ? values[n] : held.temperatures[fate];
    to[node] = exists ? real(value) : not_a_number();
    if (exists && !isfinite(value)) lower_to(fault, n);
}

// An axis of 3 asks for the materials.
extern "C" __global__ void cell_field(const Rule rule, const Slab cells, const real* state, int axis, real* to) {
    if (thread() >= cells.cells()) return;
    const u64 cell = cells.offset(thread());
    if (axis == 3) {
        const bool is_gone = rule.materials[cell] == UNPAINTED || (rule.is_solid(cell) && rule.is_dropped(cell));
        to[cell] = is_gone ? -1 : rule.materials[cell];
        return;
    }
    int place[3];
    set_place(rule, cell, place);
    const u64 step = rule.metric.steps[axis];
    to[cell] = rule.flux(cell, place, axis, [&](u64 node) { return double(state[node]) - double(state[node + step]) + rule.metric.fall[axis]; });
}

extern "C" __global__ void extremes(const Rule rule, const Slab nodes, const real* state, u64* range) {
    const u64 node = nodes.offset(thread());
    if (thread() < nodes.cells() && !(rule.flags[node] & IN_VOID) && rule.exists(node)) widen(range, state[node]);
}

extern "C" __global__ void integrate(const Rule rule, const Slab nodes, const real* state, bool wants_links, const Sums sums) {
    if (thread() >= nodes.cells()) return;
    const u64 node = nodes.offset(thread());
    const Terms terms = rule.inner_terms(node);
    const double value = state[node];
    sums.add(0, terms.volume * value);
    if (!wants_links) return;
#pragma unroll
    for (int axis = 0; axis < DIMENSIONS; axis++) {
        const double fall = value - double(state[node + rule.metric.steps[axis]]) + rule.metric.fall[axis];
        sums.add(1, terms.links[2 * axis + 1] * fall * fall);
        sums.add(2 + axis, terms.links[2 * axis + 1] * fall);
    }
}

extern "C" __global__ void add_flows(const Exchange* exchanges, u64 count, const double* timed, const real* values, double offset,
                                     const Sums sums, u64* ranges) {
    if (thread() >= count) return;
    const Exchange exchange = exchanges[thread()];
    const double value = values[exchange.node];
    const double inflow = (exchange.load - exchange.film * offset) - exchange.film * value + (timed ? timed[thread()] : 0);
    sums.add(exchange.boundary, inflow);
    widen(ranges + 2 * exchange.boundary, value + exchange.resistance * inflow);
}
