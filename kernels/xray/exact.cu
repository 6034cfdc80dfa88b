// One pass of a march with the exact propagator, for lines whose LENGTH the radices make up. Between slices the
// rows are transformed. A pass ALONG y propagates the columns, and one along x takes the rows through a screen.
#include "xray/line.cuh"

static_assert(M == LENGTH, "these transforms cannot be padded");

// The frequency of sample k of a group of the last stage, which has the group's digits in reverse.
INLINE unsigned frequency(unsigned j, unsigned k) {
    const unsigned place = j * RADIX<LAST>;
    return place / STRIDE<0> + R0 * (place / STRIDE<1> % R1 + R1 * (place / STRIDE<2> % R2)) + k * Group<LAST>::COUNT;
}

// Rows come as a spectrum if the pass `opens` with a transform, and leave as one, transposed, if it `closes` with one.
extern "C" __global__ void __launch_bounds__(LINES * THREADS, BLOCKS)
exact_pass(const complex* from, complex* to, const complex* __restrict__ twiddles, bool opens, bool closes, double distance,
           const Scene scene, const Screen screen, const Lines lines, unsigned ahead) {
    const unsigned first = blockIdx.x * LINES, last = min(first + LINES, lines.count) - 1, line = min(first + threadIdx.x, last);
    const complex* const from_line = from + line_start(line);
    prefetch(from, first + ahead, lines.count);
#if ALONG
    each_group<0, -1>(twiddles, [&](auto& group) { read_samples(group, from_line), group.forward(), group.store(); });
    forward_inner_stages(twiddles);
    each_group<LAST, LAST - 1>(twiddles, [&](auto& group) {
        // The transfer function is long and needs the registers, so the samples wait in shared memory.
        group.load(), group.forward(), group.store();
#pragma unroll 1
        for (int k = 0; k < RADIX<LAST>; k++)
            group.at(k) = group.at(k) * exact_transfer(scene, distance, lines.first + line, frequency(group.j, k));
        group.load(), group.inverse(), group.store();
    });
    inverse_inner_stages(twiddles);
    each_group<0, 1>(twiddles, [&](auto& group) { group.load(), group.inverse(), write_samples(group, to, line, true); });
#else
    __shared__ Runs runs[LINES];
    if (HAS_RUNS && screen.count)
        for (int which = threadIdx.y; which < 3; which += THREADS) find_run(runs[threadIdx.x], which, scene, screen, lines, line);
    if (opens) each_group<LAST, -1>(twiddles, [&](auto& group) {
        unroll<RADIX<LAST>>([&](auto k) { group.v[k.value] = __ldcg(from_line + offset(frequency(group.j, k.value))); });
        group.inverse(), group.store();
    });
    if (HAS_RUNS) __syncthreads();
    if (opens) inverse_inner_stages(twiddles);
    const Bounds bounds = lines.bounds(scene.window, {first, 0}, {last, LENGTH - 1}, screen.span[0], screen.span[1]);
    const Nearby nearby = find_nearby(scene, screen.first, screen.count, bounds);
    each_group<0, 1>(twiddles, [&](auto& group) {
        if (opens) group.load(), group.inverse();
        else read_samples(group, from_line);
        transmit(group, mark(runs[threadIdx.x], scene, nearby, group.j), nearby, scene, screen, lines, line);
        if (closes) group.forward(), group.store();
        else write_samples(group, to, line, false);
    });
    if (!closes) return;
    forward_inner_stages(twiddles);
    each_group<LAST, LAST - 1>(twiddles, [&](auto& group) {
        group.load(), group.forward();
        unroll<RADIX<LAST>>([&](auto k) { put(to + transposed_place<0>(line, frequency(group.j, k.value)), group.v[k.value]); });
    });
#endif
}
