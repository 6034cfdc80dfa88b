// The sinks and weights of free nodes. The twin of src/models/heat/cpu/weigh.rs.
#include "heat/physics.cuh"

struct Weighing {
    double relaxation, inertia, dt;
};

// A thread for each lane of each brick.
extern "C" __global__ void weigh(real* bricks, u64 lanes, const Weighing weighing, u64* found) {
    const u64 n = u64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (n >= lanes) return;
    real* lane = bricks + n / LANES * (COLUMNS * LANES) + n % LANES;
    bool is_usable = true;
    if (lane[WEIGHT * LANES] > 0) {
        const double capacity = COLUMNS > LINKS + NEIGHBORS ? lane[(COLUMNS - 1) * LANES] : 0;
        const double sink = lane[SINK * LANES] + weighing.inertia * capacity;
        double links = 0;
        for (int link = 0; link < NEIGHBORS; link++) links += lane[(LINKS + link) * LANES];
        const real weight = weighing.dt > 0 ? weighing.dt / capacity : weighing.relaxation / (sink + links);
        lane[SINK * LANES] = sink;
        lane[WEIGHT * LANES] = weight;
        is_usable = isfinite(1 / weight);
        tally_largest(found, magnitude(weight));
        tally_largest(found + 1, ~magnitude(weight));
    }
    for (int column = 0; column < COLUMNS; column++) is_usable &= isfinite(lane[column * LANES]);
    if (!is_usable) found[2] = 1;
}
