// Complex numbers, and short Fourier transforms in registers.
#pragma once
#include "block.cuh"

#define INLINE __device__ __forceinline__

template <int I> struct Int {
    static constexpr int value = I;
};
// Calls body(Int<I>) for I up to END, so that each index is a constant.
template <int END, int I = 0, typename Body> INLINE void unroll(Body body) {
    if constexpr (I < END) body(Int<I>{}), unroll<END, I + 1>(body);
}

template <typename> struct Pair {
    using type = double2;
};
template <> struct Pair<float> {
    using type = float2;
};
using complex = Pair<real>::type;

INLINE complex operator+(complex a, complex b) { return {a.x + b.x, a.y + b.y}; }
INLINE complex operator-(complex a, complex b) { return {a.x - b.x, a.y - b.y}; }
INLINE complex operator*(complex a, complex b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }
INLINE complex operator*(real a, complex b) { return {a * b.x, a * b.y}; }

// cos(2 pi k / n) at compile time, by the sine's Taylor series.
constexpr double cosine(int k, int n) {
    constexpr double PI = 3.141592653589793;
    k = (k % n + n) % n;
    const double x = PI * (n - 4 * (2 * k > n ? n - k : k)) / (2 * n);
    double sum = 1;
    for (int i = 30; i > 0; i -= 2) sum = 1 - sum * x * x / (i * (i + 1));
    return x * sum;
}
template <int K, int R> constexpr real COS = cosine(K, R);
template <int K, int R> constexpr real SIN = cosine(4 * K - R, 4 * R);

// a exp(2 pi i K / R). Quarter turns are free, and products that differ by one are shared.
template <int K, int R> INLINE complex turn(complex a) {
    if constexpr (K < 0 || K >= R) return turn<(K % R + R) % R, R>(a);
    else if constexpr (K == 0) return a;
    else if constexpr (4 * K < R) return a * complex{COS<K, R>, SIN<K, R>};
    else if constexpr (R % 4) return turn<4 * K, 4 * R>(a);
    else return a = turn<K - R / 4, R>(a), complex{-a.y, a.x};
}

// A twiddle factor w, from a table that holds w^p at p * ROW; ROW = 0 stands for w = 1.
// f64 multiplies to get the powers; f32 loads them, which rounds less.
template <int ROW> struct Twiddle {
    const complex* table;
    complex w;

    INLINE void fetch(const complex* from) {
        table = from;
        if constexpr (ROW) w = table[ROW];
    }
    template <int P> INLINE complex power() const {
        if constexpr (P == 1) return w;
        else if constexpr (sizeof(real) == 4) return table[P * ROW];
        else if constexpr (P % 2) return power<P - 1>() * w;
        else {
            const complex root = power<P / 2>();
            return {root.x * root.x - root.y * root.y, (root.x + root.x) * root.y};
        }
    }
};

// v[m] <- sum over k of v[k] (w^STEP exp(SIGN 2 pi i m / R))^k. Carrying the twiddle into the
// recursion makes every radix-2 butterfly six fused multiply-adds, twiddle included.
template <int SIGN, int STEP = 1, int R, int ROW> INLINE void dft(complex (&v)[R], Twiddle<ROW> w) {
    constexpr int P = R % 2 == 0 ? 2 : R % 3 == 0 ? 3 : R % 5 == 0 ? 5 : 7, Q = R / P;
    static_assert(P * Q == R, "a radix has a prime factor above 7");
    complex part[P][Q];
    unroll<R>([&](auto k) { part[k.value % P][k.value / P] = v[k.value]; });
    if constexpr (Q > 1) unroll<P>([&](auto p) { dft<SIGN, STEP * P>(part[p.value], w); });
    unroll<Q>([&](auto q_) {
        constexpr int q = q_.value;
        // a, plus and minus the twiddled part p.
        auto butterfly = [&](complex a, auto p_, complex& sum, complex& difference) {
            constexpr int p = p_.value, K = SIGN * p * q;
            complex b = part[p][q], t = {COS<K, R>, SIN<K, R>};
            if constexpr (ROW) t = turn<K, R>(w.template power<STEP * p>());
            if constexpr (!ROW && 4 * K % R == 0) b = turn<K, R>(b), sum = a + b, difference = a - b;
            else {
                sum = {fma(t.x, b.x, fma(-t.y, b.y, a.x)), fma(t.x, b.y, fma(t.y, b.x, a.y))};
                difference = {fma(real(2), a.x, -sum.x), fma(real(2), a.y, -sum.y)};
            }
        };
        if constexpr (P == 2) butterfly(part[0][q], Int<1>{}, v[q], v[q + Q]);
        else {
            // An odd prime pairs part p with part P - p.
            complex sum[P], difference[P];
            v[q] = part[0][q];
            unroll<P / 2 + 1, 1>([&](auto p_) {
                constexpr int p = p_.value, K = SIGN * p * q;
                complex a = turn<K, R>(part[p][q]);
                if constexpr (ROW) a = part[p][q] * turn<K, R>(w.template power<STEP * p>());
                butterfly(a, Int<P - p>{}, sum[p], difference[p]);
                v[q] = v[q] + sum[p];
            });
            unroll<P / 2 + 1, 1>([&](auto r_) {
                constexpr int r = r_.value;
                complex even = part[0][q] + COS<r, P> * sum[1], odd = SIN<SIGN * r, P> * difference[1];
                unroll<P / 2 + 1, 2>([&](auto p_) {
                    constexpr int p = p_.value;
                    even = even + COS<r * p, P> * sum[p], odd = odd + SIN<SIGN * r * p, P> * difference[p];
                });
                v[q + Q * r] = even + turn<1, 4>(odd), v[q + Q * (P - r)] = even - turn<1, 4>(odd);
            });
        }
    });
}
