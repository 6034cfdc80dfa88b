// A cyclic convolution of a line in shared memory: FFT, multiply, inverse FFT, of length M = R0 R1 R2 R3.
//
// The spectrum stays in digit-reversed order, so every stage works in place, and the stages on both
// sides of the multiply share one trip through registers. Unused trailing radices are 1. A block has
// LINES lines along threadIdx.x, and THREADS threads for each along threadIdx.y.
#pragma once
#include "xray/fourier.cuh"

constexpr int M = R0 * R1 * R2 * R3, LAST = R3 > 1 ? 3 : R2 > 1 ? 2 : 1;
template <int S> constexpr int RADIX = S == 0 ? R0 : S == 1 ? R1 : S == 2 ? R2 : R3;
template <int S> constexpr int STRIDE = (S < 1 ? R1 : 1) * (S < 2 ? R2 : 1) * (S < 3 ? R3 : 1);

// An even last radix gets a gap after each of its groups, against bank conflicts.
extern __shared__ complex on_chip[];
INLINE constexpr unsigned slot(unsigned i) { return (RADIX<LAST> % 2 ? i : i + i / RADIX<LAST>) * LINES; }

// Group j of stage S: the samples, STRIDE apart, that one short transform combines.
template <int S> struct Group {
    static constexpr int R = RADIX<S>, GAP = STRIDE<S>, COUNT = M / R;
    unsigned j;
    complex v[R];
    Twiddle<S == 0 ? 0 : COUNT> down;
    Twiddle<S == LAST ? 0 : COUNT> up;

    INLINE complex& at(int k) { return on_chip[slot(j / GAP * GAP * R + j % GAP) + threadIdx.x + slot(k * GAP)]; }
    INLINE void load() { unroll<R>([&](auto k) { v[k.value] = at(k.value); }); }
    INLINE void store() { unroll<R>([&](auto k) { at(k.value) = v[k.value]; }); }
    INLINE void forward() { dft<-1>(v, down); }
    INLINE void inverse() { dft<1>(v, up); }
};

// Between stages S - 1 and S. Equal radices at a short stride exchange samples within a warp only.
template <int S> INLINE void barrier() {
    constexpr int SPAN = STRIDE<S - 1>;
    if constexpr (RADIX<S - 1> == RADIX<S> && 32 % (SPAN * LINES) == 0 && THREADS * LINES % 32 == 0) __syncwarp();
    else __syncthreads();
}

// Runs stage S once stage AFTER is done. Twiddles are fetched first, so the wait hides their latency.
// They lie as [stage][forward, inverse][M].
template <int S, int AFTER, typename Work> INLINE void each_group(const complex* twiddles, Work work) {
#pragma unroll 1
    for (unsigned first = 0; first < Group<S>::COUNT; first += THREADS) {
        Group<S> group;
        group.j = first + threadIdx.y;
        const bool exists = Group<S>::COUNT % THREADS == 0 || group.j < Group<S>::COUNT;
        const unsigned j = exists ? group.j : 0;
        group.down.fetch(twiddles + 2 * S * M + j / STRIDE<S>);
        group.up.fetch(twiddles + (2 * S + 1) * M + j % STRIDE<S>);
        if constexpr (AFTER >= 0)
            if (first == 0) barrier<(S > AFTER ? S : AFTER)>();
        if (exists) work(group);
    }
}

// The stages between the first and the last, which only shared memory feeds.
INLINE void forward_inner_stages(const complex* twiddles) {
    unroll<LAST, 1>([&](auto s) {
        constexpr int S = decltype(s)::value;
        each_group<S, S - 1>(twiddles, [&](auto& group) { group.load(), group.forward(), group.store(); });
    });
}

INLINE void inverse_inner_stages(const complex* twiddles) {
    unroll<LAST, 1>([&](auto s) {
        constexpr int S = LAST - decltype(s)::value;
        each_group<S, S + 1>(twiddles, [&](auto& group) { group.load(), group.inverse(), group.store(); });
    });
}

// All stages but the first, around a multiply by a filter in the spectrum's order.
INLINE void convolve(const complex* twiddles, const complex* filter) {
    forward_inner_stages(twiddles);
    each_group<LAST, LAST - 1>(twiddles, [&](auto& group) {
        group.load(), group.forward();
        unroll<RADIX<LAST>>([&](auto k) { group.v[k.value] = group.v[k.value] * filter[k.value * Group<LAST>::COUNT + group.j]; });
        group.inverse(), group.store();
    });
    inverse_inner_stages(twiddles);
}
