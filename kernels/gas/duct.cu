// A duct's march, which never stores the distribution.
//
// A warp marches V rays over a panel of 32 C columns. Each lane keeps C columns in registers and runs one
// row behind its western neighbor. A block holds WARPS such warps on one panel, and four service warps
// that fetch the sources and add up the warps' moments, in chunks of ROWS steps.
// The host also defines NX, NY, SOURCES, MOMENTS, REFLECTS and REGISTERS.
#include "fixed_point.cuh"
#include "gas/physics.cuh"
#include "warp.cuh"

constexpr int PANEL = 32 * C, PANELS = (NX + PANEL - 1) / PANEL;
constexpr int CHUNKS = (NY + 31 + ROWS - 1) / ROWS, STEPS = CHUNKS * ROWS, CHUNK = ROWS * PANEL;
constexpr i64 SKEWED = i64(PANELS) * STEPS * PANEL;
constexpr int GROUP = WARPS * V, SERVICE = 128;
// The columns in one access to shared memory.
constexpr int RUN = C % 2 ? 1 : 2;

struct alignas(2 * sizeof(real)) Two {
    real first, second;
};

// Skewed arrays are [panel][step][C / RUN][lane][RUN]. Gives an entry's cell.
bool cell_of(i64 at, i64& i, i64& j) {
    const int lane = at / RUN % 32, c = at % PANEL / (32 * RUN) * RUN + at % RUN;
    i = at / (i64(STEPS) * PANEL) * PANEL + lane * C + c;
    j = at / PANEL % STEPS - lane;
    return at < SKEWED && i < NX && j >= 0 && j < NY;
}

extern "C" __global__ void sources(const Layout layout, const Terms terms, const Batch batch, const double* __restrict__ unknowns,
                                   real* __restrict__ skewed) {
    const i64 at = thread_number();
    if (batch.has_converged() || at >= SKEWED) return;
    i64 i, j;
    const bool exists = cell_of(at, i, j);
    for (int which = 0; which < SOURCES; which++) skewed[which * SKEWED + at] = exists ? terms.source(which, layout, unknowns, j * NX + i) : 0;
}

struct alignas(16) Buffer {
    real sources[SOURCES][CHUNK], moments[MOMENTS][WARPS][CHUNK], inflow[ROWS * GROUP];
};

// A value on its way to the next panel. All ones, which no arithmetic gives, stand for one not yet written.
template <typename> struct Word { using Bits = i64; };
template <> struct Word<float> { using Bits = int; };
using Bits = Word<real>::Bits;
inline double from_bits(i64 bits) { return __longlong_as_double(bits); }
inline float from_bits(int bits) { return __int_as_float(bits); }
constexpr Bits EMPTY = -1;

// A store that other blocks see, with no branch to split the unrolled rows.
#if defined(__CUDA_ON_CPU__) || __CUDA_ARCH__ < 700
void store_if(bool wanted, volatile Bits* to, real value) {
    if (wanted) *reinterpret_cast<volatile real*>(to) = value;
}
#else
__forceinline__ void store_if(bool wanted, volatile Bits* to, double value) {
    asm volatile("{ .reg .pred p; setp.ne.s32 p, %0, 0; @p st.relaxed.gpu.global.f64 [%1], %2; }" ::"r"(int(wanted)), "l"(to), "d"(value));
}
__forceinline__ void store_if(bool wanted, volatile Bits* to, float value) {
    asm volatile("{ .reg .pred p; setp.ne.s32 p, %0, 0; @p st.relaxed.gpu.global.f32 [%1], %2; }" ::"r"(int(wanted)), "l"(to), "f"(value));
}
#endif

// All blocks add their moments into one array, which stays in the second-level cache. A value goes in as two limbs, multiples
// of 2^-24 and of 2^-66, whose sums are exact and so do not depend on the blocks' order. Moments are about as large as the
// duct is wide, over its height, so twelve digits are left at a width of 1e-8.
constexpr FixedPoint LIMB_UNITS = FixedPoint::of(-24, 42);

// While chunk b is marched, fetches chunk b + 1 and sums chunk b - 1. All pointers are to this block's part.
__forceinline__ void serve(Buffer* buffers, int panel, const real* __restrict__ skewed, const real* inflow, i64 rays,
                           volatile Bits* edges, double* limbs) {
    constexpr int PAIRS = (CHUNK / 2 + SERVICE - 1) / SERVICE, EDGES = (ROWS * GROUP + SERVICE - 1) / SERVICE;
    const int me = threadIdx.x - 32 * WARPS;
    auto each_pair = [&](bool is_due, auto work) {
#pragma unroll
        for (int n = 0; n < PAIRS; n++)
            if (const int at = 2 * (me + n * SERVICE); at < CHUNK && is_due) work(n, at);
    };
    for (int b = -1; b <= CHUNKS; b++) {
        Buffer& idle = buffers[~b & 1];
        Two fetched[SOURCES][PAIRS];
        each_pair(b + 1 < CHUNKS, [&](int n, int at) {
            for (int s = 0; s < SOURCES; s++) fetched[s][n] = *reinterpret_cast<const Two*>(skewed + s * SKEWED + i64(b + 1) * CHUNK + at);
        });
#pragma unroll
        for (int n = 0; n < 2 * PAIRS * MOMENTS; n++) {
            const int at = me + n / MOMENTS * SERVICE, m = n % MOMENTS;
            if (at >= CHUNK || b <= 0) continue;
            real sum = idle.moments[m][0][at];
#pragma unroll
            for (int w = 1; w < WARPS; w++) sum += idle.moments[m][w][at];
            LIMB_UNITS.split<2>(sum).add_atomically(limbs + 2 * m * SKEWED + i64(b - 1) * CHUNK + at, SKEWED);
        }
        each_pair(b + 1 < CHUNKS, [&](int n, int at) {
            for (int s = 0; s < SOURCES; s++) *reinterpret_cast<Two*>(&idle.sources[s][at]) = fetched[s][n];
        });
#pragma unroll
        for (int n = 0; n < EDGES; n++) {
            const int at = me + n * SERVICE;
            const i64 row = i64(b + 1) * ROWS + at / GROUP;
            if (!(PANELS > 1 || REFLECTS) || at >= ROWS * GROUP) continue;
            real value = 0;
            if (row < NY && panel > 0) {
                volatile Bits& edge = edges[row * GROUP + at % GROUP];
                Bits bits;
                while ((bits = edge) == EMPTY) {}
                edge = EMPTY;
                value = from_bits(bits);
            } else if (row < NY && REFLECTS) {
                value = inflow[(row + 1) * rays + at % GROUP];
            }
            idle.inflow[at] = value;
        }
        if (b < CHUNKS) __barrier_sync(0);
    }
}

// An FMA on three f64 registers takes three cycles, not two. A tight limit makes the compiler keep the
// coefficients in uniform registers, which avoids that.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204
#define BOUNDS __maxnreg__(REGISTERS)
#else
#define BOUNDS __launch_bounds__(32 * WARPS + SERVICE)
#endif

// The blocks take the panels of groups of rays from `first_ray` on. A block waits for the panel before its own, so
// it draws its work by ticket: whatever order blocks start in, that panel's has started.
// `all_edges` is [group][panel][row][GROUP], and empty between launches. The partial sums are the limbs, which are
// doubles in any precision. They are [moment][limb], skewed, and zero between launches.
extern "C" __global__ void BOUNDS march(const Layout layout, const Batch batch, const real* __restrict__ skewed, const Ray* __restrict__ rays,
                                        i64 first_ray, const real* __restrict__ inflow, real* __restrict__ outflow, unsigned* tickets,
                                        real* all_edges, real* partial_sums) {
    extern __shared__ Buffer buffers[];
    __shared__ unsigned drawn;
    if (batch.has_converged()) return;
    unsigned ticket = blockIdx.x;
    if (PANELS > 1) {
        if (threadIdx.x == 0) drawn = atomicInc(tickets, gridDim.x - 1);
        __syncthreads();
        ticket = __shfl_sync(WHOLE_WARP, drawn, 0);
    }
    // The shuffles tell the compiler that these are the same across a warp.
    const int panel = ticket % PANELS, group = ticket / PANELS, warp = __shfl_sync(WHOLE_WARP, threadIdx.x / 32, 0);
    volatile Bits* const edges = reinterpret_cast<Bits*>(all_edges) + i64(ticket) * NY * GROUP;
    first_ray += group * GROUP;
    if (warp >= WARPS) {
        const i64 start = i64(panel) * STEPS * PANEL;
        return serve(buffers, panel, skewed + start, inflow + first_ray, layout.rays, edges, reinterpret_cast<double*>(partial_sums) + start);
    }

    const int lane = threadIdx.x % 32, first_column = panel * PANEL + lane * C;
    auto entry = [&](int r, int c) { return r * PANEL + c / RUN * 32 * RUN + lane * RUN + c % RUN; };
    auto at_wall = [&](i64 number, int v) { return number * i64(layout.rays) + first_ray + warp * V + v; };
    volatile Bits* const onward = edges + i64(NY) * GROUP + warp * V;
    struct { real diagonal, west, south, heat, weights[2]; } k[V];
#pragma unroll
    for (int v = 0; v < V; v++) {
        const Ray& ray = rays[first_ray + warp * V + v];
        k[v] = {real(ray.diagonal), real(ray.west), real(ray.south), real(ray.heat), {real(ray.weights[0]), real(ray.weights[1])}};
    }
    // The last row marched. Column 0 is the western neighbor's.
    real y[V][C + 1] = {};
    __barrier_sync(0);
    for (int b = 0; b < CHUNKS; b++) {
        Buffer& live = buffers[b & 1];
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            const int row = b * ROWS + r - lane;
            real source[SOURCES][C], moment[MOMENTS][C];
#pragma unroll
            for (int n = 0; n < SOURCES * C; n++) source[n / C][n % C] = live.sources[n / C][entry(r, n % C)];
            if (REFLECTS && row == 0) {
#pragma unroll
                for (int n = 0; n < V * (C + 1); n++) {
                    const int node = first_column + n / V;
                    y[n % V][n / V] = node <= NX ? inflow[at_wall(node ? NY + node : 0, n % V)] : 0;
                }
            }
#pragma unroll
            for (int v = 0; v < V; v++) {
                real west = from_west(y[v][C]);
                if (lane == 0) west = PANELS > 1 || REFLECTS ? live.inflow[r * GROUP + warp * V + v] : 0;
#pragma unroll
                for (int c = C; c > 0; c--) {
                    const real own = SOURCES == 2 ? fma(k[v].heat, source[SOURCES - 1][c - 1], source[0][c - 1]) : source[0][c - 1];
                    y[v][c] = fma(k[v].south, y[v][c], fma(k[v].diagonal, y[v][c - 1], own));
                }
                y[v][0] = west;
#pragma unroll
                for (int c = 0; c < C; c++) {
                    y[v][c + 1] = fma(k[v].west, y[v][c], y[v][c + 1]);
#pragma unroll
                    for (int m = 0; m < MOMENTS; m++) moment[m][c] = v ? fma(k[v].weights[m], y[v][c + 1], moment[m][c]) : k[v].weights[m] * y[v][c + 1];
                }
            }
#pragma unroll
            for (int n = 0; n < MOMENTS * C; n++) live.moments[n / C][warp][entry(r, n % C)] = moment[n / C][n % C];
#pragma unroll
            for (int v = 0; v < V; v++) {
                if (PANELS > 1) store_if(lane == 31 && panel < PANELS - 1 && unsigned(row) < NY, onward + i64(row) * GROUP + v, y[v][C]);
                if (REFLECTS && first_column == (NX - 1) / C * C && unsigned(row) < NY) outflow[at_wall(row + 1, v)] = y[v][(NX - 1) % C + 1];
            }
            if (REFLECTS && row == NY - 1) {
#pragma unroll
                for (int n = 0; n < V * C; n++)
                    if (first_column + n / V < NX) outflow[at_wall(NY + first_column + n / V + 1, n % V)] = y[n % V][n / V + 1];
            }
        }
        __barrier_sync(0);
    }
}

// Moves the limbs to the sums at the nodes. blockIdx.y is the moment. The arguments are those of plates.cu's.
extern "C" __global__ void gather(const Layout layout, const Batch batch, real* __restrict__ partial_sums, unsigned,
                                  double* __restrict__ sums) {
    const i64 at = thread_number();
    if (batch.has_converged() || at >= SKEWED) return;
    double* const limbs = reinterpret_cast<double*>(partial_sums) + (2 * blockIdx.y * SKEWED + at);
    const double sum = limbs[0] + limbs[SKEWED];
    limbs[0] = limbs[SKEWED] = 0;
    i64 i, j;
    if (!cell_of(at, i, j)) return;
    sums[blockIdx.y * layout.nodes() + layout.node(i + 1, j + 1)] += sum;
}
