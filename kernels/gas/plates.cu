// The march between plates. There are too few rays to fill a GPU, so the line is cut into one stretch for
// each thread of a block. A thread marches its stretch from zero, a scan joins the stretches, and it
// marches again from its true inflow. A block takes V rays. The kernels have the arguments of duct.cu's.
#include "gas/physics.cuh"

constexpr int STRETCH = (NX + THREADS - 1) / THREADS;
// Arrays are [cell of the stretch][thread].
constexpr i64 SKEWED = i64(STRETCH) * THREADS;

i64 cell_of(i64 at) { return at < SKEWED ? at % THREADS * STRETCH + at / THREADS : NX; }

extern "C" __global__ void sources(const Layout layout, const Terms terms, const Batch batch, const double* __restrict__ unknowns,
                                   real* __restrict__ skewed) {
    const i64 at = thread_number(), cell = cell_of(at);
    if (batch.has_converged() || cell >= NX) return;
    for (int which = 0; which < SOURCES; which++) skewed[which * SKEWED + at] = terms.source(which, layout, unknowns, cell);
}

extern "C" __global__ void __launch_bounds__(THREADS)
march(const Layout, const Batch batch, const real* __restrict__ skewed, const Ray* __restrict__ rays, i64 first_ray,
      const real* __restrict__ inflow, real* __restrict__ outflow, unsigned*, real*, real* __restrict__ partial) {
    __shared__ real ends[V][THREADS];
    if (batch.has_converged()) return;
    first_ray += blockIdx.x * V;
    partial += blockIdx.x * MOMENTS * SKEWED;
    const int me = threadIdx.x, cells = max(0, min(STRETCH, NX - me * STRETCH));
    real west[V], heat[V], weights[V][MOMENTS], y[V];
    // What a value is multiplied by across some stretches.
    double carry[V];
    for (int v = 0; v < V; v++) {
        const Ray& ray = rays[first_ray + v];
        west[v] = ray.west;
        heat[v] = ray.heat;
        y[v] = me == 0 ? inflow[first_ray + v] : 0;
        carry[v] = 1;
        for (int m = 0; m < MOMENTS; m++) weights[v][m] = ray.weights[m];
    }
    auto step = [&](int cell) {
        const i64 at = i64(cell) * THREADS + me;
        for (int v = 0; v < V; v++) y[v] += fma(west[v], y[v], SOURCES == 2 ? fma(heat[v], skewed[SKEWED + at], skewed[at]) : skewed[at]);
    };
    for (int cell = 0; cell < cells; cell++) {
        step(cell);
        for (int v = 0; v < V; v++) carry[v] *= 1 + double(west[v]);
    }
    // Only the last stretch is short, and none takes its inflow from that.
    for (int reach = 1; reach < 2 * THREADS; reach *= 2) {
        __syncthreads();
        for (int v = 0; v < V; v++) ends[v][me] = y[v];
        __syncthreads();
        for (int v = 0; v < V && me >= reach; v++) y[v] = fma(real(carry[v]), ends[v][me - reach], y[v]);
        for (int v = 0; v < V; v++) carry[v] *= carry[v];
    }
    for (int v = 0; v < V; v++) y[v] = me == 0 ? inflow[first_ray + v] : ends[v][me - 1];
    for (int cell = 0; cell < cells; cell++) {
        step(cell);
        for (int m = 0; m < MOMENTS; m++) {
            real sum = 0;
            for (int v = 0; v < V; v++) sum = fma(weights[v][m], y[v], sum);
            partial[m * SKEWED + i64(cell) * THREADS + me] = sum;
        }
    }
    for (int v = 0; v < V && me == (NX - 1) / STRETCH; v++) outflow[first_ray + v] = y[v];
}

extern "C" __global__ void gather(const Layout layout, const Batch batch, const real* __restrict__ partial, unsigned groups,
                                  double* __restrict__ sums) {
    const i64 at = thread_number(), cell = cell_of(at);
    if (batch.has_converged() || cell >= NX) return;
    double sum = 0;
#pragma unroll 8
    for (unsigned group = 0; group < groups; group++) sum += partial[(group * MOMENTS + blockIdx.y) * SKEWED + at];
    sums[blockIdx.y * layout.nodes() + cell + 1] += sum;
}
