// Chooses the next automatic step on the GPU, so that the host need not wait for each one.
// The twin of `Instant::count` in src/models/sediment/explicit/schedule.rs. It leaves to the host a step that lands on a stop, or fails.
#include "sediment/explicit.cuh"

// `forcing(n, t, curves)` is generated: the sea level, and then each influx's sand and mud.
#include "sediment/forcing.cuh"

struct Batch {
    u64 last_step;
    double last_time, stop, max_dt, safety, stretch, compaction[2], spacing[2], source_volumes[2], open_lengths[MAX_INFLUXES];
};

struct Progress {
    u64 step;
    double time, supplied[2][2];
};

// Sets the forcing for the step (0) or for the rate at its end (1), and adds up what influxes bring in a year. Returns whether it is usable.
__device__ bool set_forcing(Instant& now, int when, double sea_time, double influx_time, const Batch& batch, const double* curves, double (&volumes)[2]) {
    const double sea_level = forcing(0, sea_time, curves);
    now.head.sea_level[when] = sea_level;
    bool usable = is_finite(sea_level);
    for (int n = 0; n < 2 * INFLUXES; n++) {
        Influx& influx = now.influxes[n / 2];
        const double flux = forcing(1 + n, influx_time, curves), compacted = flux / batch.compaction[n % 2];
        (n % 2 ? influx.supply[when].mud : influx.supply[when].sand) = compacted / batch.spacing[influx.axis];
        volumes[n % 2] += compacted * batch.open_lengths[n / 2];
        usable &= is_finite(flux) && flux >= 0;
    }
    return usable;
}

extern "C" __global__ void choose_step(Progress* progress, Instants* instants, Findings* findings, const double* curves, const Batch batch) {
    Instant& now = instants->of[0];
    now.head.is_idle = true;
    const double time = progress->time, stable = batch.safety / __longlong_as_double(findings->largest_rate);
    const double longest = fmin(stable, batch.max_dt);
    const double after = time + longest, dt = after - time;
    if (progress->step >= batch.last_step || time >= batch.last_time) return;
    if (batch.stop - time <= longest * (1 + batch.stretch) || !(is_finite(after) && after > time)) return;
    double volumes[2][2] = {};
#pragma unroll 1
    for (int when = 0; when < 2; when++)
        if (!set_forcing(now, when, when ? after : time, when ? after : time + 0.5 * dt, batch, curves, volumes[when])) return;

    now.head.is_idle = false;
    now.head.step = progress->step++;
    now.head.dt = dt;
    progress->time = after;
    findings->largest_rate = 0;
    for (int kind = 0; kind < 2; kind++) {
        double &sum = progress->supplied[kind][0], &lost = progress->supplied[kind][1];
        const double before = sum, added = dt * (batch.source_volumes[kind] + volumes[0][kind]) + lost;
        sum += added;
        lost = added - (sum - before);
    }
}
