// What the fused passes do with a line of LENGTH samples: reading, transmitting and writing it.
// SHARE, LINE_SHARE and TILE are those of Lines, as constants. BLOCKS caps the registers.
// If the transmissions are TABLED, the kernel knows nothing of the bodies.
#pragma once
#include "xray/convolve.cuh"
#include "xray/path.cuh"

constexpr int GAP = STRIDE<0>;

INLINE bool is_in_line(unsigned j, int k) { return (k + 1) * GAP <= LENGTH || (k * GAP < LENGTH && j + k * GAP < LENGTH); }

INLINE u64 line_start(unsigned line) { return u64(line / TILE) * (TILE * SHARE) + line % TILE; }

// From the start of a line to its sample i.
INLINE u64 offset(unsigned i) { return SHARE >= LENGTH ? u64(i) * TILE : u64(i / SHARE) * SHARE * LINE_SHARE + i % SHARE * TILE; }

// From the start of the transposed plane to sample j + K GAP of a line, with the constant part split off.
template <int K> INLINE u64 transposed_place(unsigned line, unsigned j) {
    constexpr int REST = K * GAP % TILE;
    const unsigned i = j + REST;
    return u64(i / TILE) * (TILE * LINE_SHARE) + line * TILE + i % TILE + u64(K * GAP - REST) * LINE_SHARE;
}

// Stores that do not push the tables out of L1.
#if defined(__CUDA_ON_CPU__) || __CUDA_ARCH__ < 700
INLINE void put(complex* to, complex value) { *to = value; }
#else
INLINE void put(double2* to, double2 v) { asm volatile("st.global.L1::no_allocate.v2.f64 [%0], {%1, %2};" ::"l"(to), "d"(v.x), "d"(v.y)); }
INLINE void put(float2* to, float2 v) { asm volatile("st.global.L1::no_allocate.v2.f32 [%0], {%1, %2};" ::"l"(to), "f"(v.x), "f"(v.y)); }
#endif

INLINE void read_samples(Group<0>& group, const complex* from_line) {
    unroll<R0>([&](auto k) {
        group.v[k.value] = is_in_line(group.j, k.value) ? __ldcg(from_line + offset(group.j + k.value * GAP)) : complex{};
    });
}

INLINE void write_samples(const Group<0>& group, complex* to, unsigned line, unsigned transposes) {
    if (transposes) unroll<R0>([&](auto k) {
        if (is_in_line(group.j, k.value)) put(to + transposed_place<k.value>(line, group.j), group.v[k.value]);
    });
    else unroll<R0>([&](auto k) {
        if (is_in_line(group.j, k.value)) put(to + line_start(line) + offset(group.j + k.value * GAP), group.v[k.value]);
    });
}

// Starts a later block's lines on their way into L2.
INLINE void prefetch(const complex* from, unsigned line, unsigned count) {
#if !defined(__CUDA_ON_CPU__) && __CUDA_ARCH__ >= 900
    if (SHARE >= LENGTH && TILE > 1 && threadIdx.x + threadIdx.y == 0 && line + LINES <= count)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from + u64(line) * SHARE),
                     "r"(unsigned(LINES * SHARE * sizeof(complex))));
#endif
}

// The samples of a group that a uniform body fills for the whole slice, and those that need their path integral.
struct Marks {
    unsigned filled, cut;
};

// The samples of a line, as [first, end), that a lone uniform body holds at the slice's two faces, and those that it may
// touch between them. A shape is convex, so each is one run. A margin leaves to the path integral what rounding could decide.
struct Runs {
    int of[3][2];
};

INLINE void find_run(Runs& runs, int which, const Scene& scene, const Screen& screen, const Lines& lines, unsigned line) {
    const double half = (screen.span[1] - screen.span[0]) / 2, z = which == 1 ? screen.span[1] : screen.span[0] + which / 2 * half;
    const double dx = lines.along ? 0 : scene.window.spacing[0], dy = lines.along ? scene.window.spacing[1] : 0;
    const Interval run = scene.only.chords.inside(lines.x(scene.window, line, 0), lines.y(scene.window, line, 0), z, dx, dy,
                                                  which == 2 ? NUDGE : -NUDGE, which / 2 * half);
    const auto sample = [](double place) { return int(fmin(fmax(place, 0.0), double(LENGTH))); };
    runs.of[which][0] = sample(ceil(run.low)), runs.of[which][1] = sample(floor(run.high) + 1);
}

constexpr bool HAS_RUNS = ONE_BODY && !TABLED && RAYS_X == 1;

// Among more bodies than this, all samples take the path integral.
constexpr unsigned MOST_MARKED = 64;

INLINE Marks mark(const Runs& runs, const Scene& scene, Nearby nearby, unsigned j) {
    if (TABLED || !nearby.count) return {0, 0};
    const auto before = [&](int i) { return (1u << (i + GAP - 1 - j) / GAP) - 1; };
    const auto within = [&](int which) { return before(runs.of[which][1]) & ~before(runs.of[which][0]); };
    if (HAS_RUNS) {
        const unsigned filled = within(0) & within(1);
        return {filled, within(2) & ~filled};
    }
    if (nearby.count > MOST_MARKED) return {0, before(LENGTH)};
    const double per_spacing = 1 / scene.window.spacing[ALONG];
    const auto place = [&](double at) { return fmin(fmax((at - scene.window.origin[ALONG]) * per_spacing, 0.0), double(LENGTH)); };
    unsigned cut = 0;
    for (unsigned n = 0; n < nearby.count; n++) {
        const double(&bounds)[2] = scene.body(ONE_BODY ? 0 : nearby.numbers[n]).bounds[ALONG];
        cut |= before(int(ceil(place(bounds[1])))) & ~before(int(place(bounds[0])));
    }
    return {0, cut};
}

// Multiplies the samples that the table has, and gives those.
INLINE unsigned transmit_tabled(Group<0>& group, const Screen& screen, unsigned line) {
    const Footprint& footprint = screen.footprint;
    const unsigned row = line - footprint.first[1 - ALONG], width = footprint.counts[ALONG];
    if (!screen.factors || row >= footprint.counts[1 - ALONG]) return 0;
    const complex* const factors = screen.factors + u64(row) * width;
    unsigned tabled = 0;
    unroll<R0>([&](auto k) {
        const unsigned i = group.j + k.value * GAP - footprint.first[ALONG];
        const complex factor = i < width ? __ldcg(factors + i) : complex{1, 0};
        group.v[k.value] = group.v[k.value] * factor;
        tabled |= unsigned(i < width) << k.value;
    });
    return tabled;
}

INLINE void transmit(Group<0>& group, Marks marks, Nearby nearby, const Scene& scene, const Screen& screen, const Lines& lines, unsigned line) {
    const bool has_background = screen.exponent[0] != 0 || screen.exponent[1] != 0;
    if (TABLED) marks.filled = transmit_tabled(group, screen, lines.first + line);
    unroll<R0>([&](auto k) {
        if (!is_in_line(group.j, k.value)) group.v[k.value] = {};
        else if ((!TABLED || has_background) && marks.filled >> k.value & 1) group.v[k.value] = group.v[k.value] * screen.factor_inside();
    });
    if (has_background) unroll<R0>([&](auto k) {
        if (!((marks.filled | marks.cut) >> k.value & 1)) group.v[k.value] = group.v[k.value] * screen.factor_outside();
    });
    if (screen.damping_along) unroll<R0>([&](auto k) {
        if (!is_in_line(group.j, k.value)) return;
        group.v[k.value] = screen.damping_across[lines.first + line] * screen.damping_along[group.j + k.value * GAP] * group.v[k.value];
    });
    if (TABLED || !marks.cut) return;
    // The path integral is long and needs the registers, so the samples wait in shared memory.
    group.store();
#pragma unroll 1
    for (unsigned rest = marks.cut; rest; rest &= rest - 1) {
        const unsigned k = __ffs(rest) - 1, i = group.j + k * GAP;
        group.at(k) = group.at(k) * transmission(scene, screen, nearby, lines.x(scene.window, line, i), lines.y(scene.window, line, i));
    }
    group.load();
}
