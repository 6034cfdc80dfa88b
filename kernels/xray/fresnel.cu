// One pass of a Fresnel march. Each line is read once, taken through propagation, transmission and
// propagation on chip, and written once, transposed, so that the next slice works along the other axis.
//
// Either M is the line's LENGTH, or at least twice that less one, and the line is padded with zeros.
// With IN_HALVES that padded length is 2M, and its even and odd frequencies are convolved in turn.
#include "xray/line.cuh"

static_assert(M == LENGTH || (IN_HALVES ? 2 * M : M) >= 2 * LENGTH - 1, "the radices fit neither the line nor its padding");

// `from` may be `to` if the pass does not transpose. `ahead` is how many lines the GPU works on at once.
extern "C" __global__ void __launch_bounds__(LINES * THREADS, BLOCKS)
fresnel_pass(const complex* from, complex* to, const complex* __restrict__ twiddles, const complex* __restrict__ opening,
        const complex* __restrict__ closing, const Scene scene, const Screen screen, const Lines lines, unsigned transposes, unsigned ahead) {
    const unsigned first = blockIdx.x * LINES, last = min(first + LINES, lines.count) - 1, line = min(first + threadIdx.x, last);
    const u64 start = line_start(line);

    __shared__ Runs runs[LINES];
    if (HAS_RUNS && screen.count)
        for (int which = threadIdx.y; which < 3; which += THREADS) find_run(runs[threadIdx.x], which, scene, screen, lines, line);
    each_group<0, -1>(twiddles, [&](auto& group) {
        read_samples(group, from + start);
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
        convolve(twiddles, (half < 2 ? opening : closing) + half % 2 * M);
        each_group<0, 1>(twiddles, [&](auto& group) {
            auto each_sample = [&](auto work) {
                unroll<R0>([&](auto k) {
                    const unsigned i = group.j + k.value * GAP;
                    if (!is_in_line(group.j, k.value)) group.v[k.value] = {};
                    else work(group.v[k.value], to[transposes ? transposed_place<k.value>(line, group.j) : start + offset(i)], i);
                });
            };
            const Marks marks = half == 1 ? mark(runs[threadIdx.x], scene, nearby, group.j) : Marks{0, 0};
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
    convolve(twiddles, opening);
    const Nearby nearby = find_nearby(scene, screen.first, screen.count, bounds);
    each_group<0, 1>(twiddles, [&](auto& group) {
        const Marks marks = mark(runs[threadIdx.x], scene, nearby, group.j);
        group.load(), group.inverse();
        transmit(group, marks, nearby, scene, screen, lines, line);
        group.forward(), group.store();
    });
    convolve(twiddles, closing);

    each_group<0, 1>(twiddles, [&](auto& group) {
        group.load(), group.inverse();
        write_samples(group, to, line, transposes);
    });
#endif
}
