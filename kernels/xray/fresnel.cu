// One pass of a Fresnel march. Each line is read once, taken through propagation, transmission and
// propagation on chip, and written once, transposed, so that the next slice works along the other axis.
//
// Either M is the line's LENGTH, or at least twice that less one, and the line is padded with zeros.
// With IN_HALVES that padded length is 2M, and its even and odd frequencies are convolved in turn.
// SHARE, LINE_SHARE and TILE are those of Lines, as constants. BLOCKS caps the registers.
#include "xray/convolve.cuh"
#include "xray/physics.cuh"

static_assert(M == LENGTH || (IN_HALVES ? 2 * M : M) >= 2 * LENGTH - 1, "the radices fit neither the line nor its padding");
constexpr int GAP = STRIDE<0>;

INLINE bool is_in_line(unsigned j, int k) { return (k + 1) * GAP <= LENGTH || (k * GAP < LENGTH && j + k * GAP < LENGTH); }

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

constexpr bool HAS_RUNS = ONE_BODY && !VARIES && RAYS_X == 1;

INLINE Marks mark(const Runs& runs, unsigned j) {
    const auto before = [&](int i) { return (1u << (i + GAP - 1 - j) / GAP) - 1; };
    const auto within = [&](int which) { return before(runs.of[which][1]) & ~before(runs.of[which][0]); };
    if (!HAS_RUNS) return {0, before(LENGTH)};
    const unsigned filled = within(0) & within(1);
    return {filled, within(2) & ~filled};
}

INLINE void transmit(Group<0>& group, Marks marks, Nearby nearby, const Scene& scene, const Screen& screen, const Lines& lines, unsigned line) {
    const bool has_background = screen.exponent[0] != 0 || screen.exponent[1] != 0;
    unroll<R0>([&](auto k) {
        if (!is_in_line(group.j, k.value)) group.v[k.value] = {};
        else if (marks.filled >> k.value & 1) group.v[k.value] = group.v[k.value] * screen.factor_inside();
    });
    if (has_background) unroll<R0>([&](auto k) {
        if (!((marks.filled | marks.cut) >> k.value & 1)) group.v[k.value] = group.v[k.value] * screen.factor_outside();
    });
    if (screen.damping_along) unroll<R0>([&](auto k) {
        if (!is_in_line(group.j, k.value)) return;
        group.v[k.value] = screen.damping_across[lines.first + line] * screen.damping_along[group.j + k.value * GAP] * group.v[k.value];
    });
    if (!marks.cut) return;
    // The path integral is long and needs the registers, so the samples wait in shared memory.
    group.store();
#pragma unroll 1
    for (unsigned rest = marks.cut; rest; rest &= rest - 1) {
        const unsigned k = __ffs(rest) - 1, i = group.j + k * GAP;
        group.at(k) = group.at(k) * screen.transmission(scene, nearby, lines.x(scene.window, line, i), lines.y(scene.window, line, i));
    }
    group.load();
}

// `from` may be `to` if the pass does not transpose. `ahead` is how many lines the GPU works on at once.
extern "C" __global__ void __launch_bounds__(LINES * THREADS, BLOCKS)
fresnel_pass(const complex* from, complex* to, const complex* __restrict__ twiddles, const complex* __restrict__ opening,
        const complex* __restrict__ closing, const Scene scene, const Screen screen, const Lines lines, unsigned transposes, unsigned ahead) {
    const unsigned first = blockIdx.x * LINES, last = min(first + LINES, lines.count) - 1, line = min(first + threadIdx.x, last);
    const u64 start = u64(line / TILE) * (TILE * SHARE) + line % TILE;

    __shared__ Runs runs[LINES];
    if (HAS_RUNS && screen.count)
        for (int which = threadIdx.y; which < 3; which += THREADS) find_run(runs[threadIdx.x], which, scene, screen, lines, line);
    each_group<0, -1>(twiddles, [&](auto& group) {
        unroll<R0>([&](auto k) {
            group.v[k.value] = is_in_line(group.j, k.value) ? __ldcg(from + start + offset(group.j + k.value * GAP)) : complex{};
        });
        group.forward(), group.store();
    });
    prefetch(from, first + ahead, lines.count);
    if (HAS_RUNS) __syncthreads();
    const Bounds bounds = lines.bounds(scene.window, {first, 0}, {last, LENGTH - 1}, screen.span[0], screen.span[1]);
#if IN_HALVES
    // The odd frequencies are those of the line times a ramp. Between the halves, a thread parks its samples
    // in the places that they will end in.
    const complex* const ramp = twiddles + 2 * (LAST + 1) * M;
    const Nearby nearby = find_nearby(scene, screen.first, screen.count, bounds);
#pragma unroll 1
    for (int half = 0; half < 4; half++) {
        convolve<1>(twiddles, (half < 2 ? opening : closing) + half % 2 * M);
        each_group<0, 1>(twiddles, [&](auto& group) {
            auto each_sample = [&](auto work) {
                unroll<R0>([&](auto k) {
                    const unsigned i = group.j + k.value * GAP;
                    if (!is_in_line(group.j, k.value)) group.v[k.value] = {};
                    else work(group.v[k.value], to[transposes ? transposed_place<k.value>(line, group.j) : start + offset(i)], i);
                });
            };
            const Marks marks = half == 1 && nearby.count ? mark(runs[threadIdx.x], group.j) : Marks{0, 0};
            group.load(), group.inverse();
            if (half % 2 == 0) {
                // All loads go before any store, which they would otherwise wait for in turn.
                group.store();
                each_sample([&](complex& sample, complex& parked, unsigned i) { sample = *(half == 0 ? from + start + offset(i) : &parked); });
                each_sample([&](complex& sample, complex&, unsigned i) { sample = sample * ramp[i]; });
                each_sample([&](complex&, complex& parked, unsigned i) { parked = group.at((i - group.j) / GAP); });
            } else {
                each_sample([&](complex& sample, complex& parked, unsigned i) { sample = parked + sample * complex{ramp[i].x, -ramp[i].y}; });
                if (half == 1) transmit(group, marks, nearby, scene, screen, lines, line);
                each_sample([&](complex& sample, complex& parked, unsigned) { parked = sample; });
            }
            if (half < 3) group.forward(), group.store();
        });
    }
#else
    convolve<1>(twiddles, opening);
    const Nearby nearby = find_nearby(scene, screen.first, screen.count, bounds);
    each_group<0, 1>(twiddles, [&](auto& group) {
        const Marks marks = nearby.count ? mark(runs[threadIdx.x], group.j) : Marks{0, 0};
        group.load(), group.inverse();
        transmit(group, marks, nearby, scene, screen, lines, line);
        group.forward(), group.store();
    });
    convolve<1>(twiddles, closing);

    each_group<0, 1>(twiddles, [&](auto& group) {
        group.load(), group.inverse();
        if (transposes) unroll<R0>([&](auto k) {
            if (is_in_line(group.j, k.value)) put(to + transposed_place<k.value>(line, group.j), group.v[k.value]);
        });
        else unroll<R0>([&](auto k) {
            if (is_in_line(group.j, k.value)) put(to + start + offset(group.j + k.value * GAP), group.v[k.value]);
        });
    });
#endif
}
