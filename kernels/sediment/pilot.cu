// Chooses the next automatic step on the GPU, so that the host need not wait for each one.
// The twin of `plan_step` in src/models/sediment/simulation.rs, for the steps that are plain: it
// leaves to the host one that lands on a stop, or that fails.
#include "sediment/scheme.cuh"

// `forcing(n, t, curves)` is generated: the sea level, and then each river's sand and mud.
#include "sediment/forcing.cuh"

// These two are the twins of those in src/models/sediment/cuda/pilot.rs.
struct Course {
    u64 last_step;
    double last_time, stop, max_dt, safety, stretch, compaction[2], spacing[2], source_volumes[2], open_lengths[MAX_RIVERS];
};

struct Log {
    u64 step;
    double time, supplied[2][2];
};

__device__ inline bool is_usable(double value) { return value * 0 == 0; }

__device__ bool set_forcing(Instant& now, int when, double time, const Course& course, const double* curves, double (&volumes)[2]) {
    const double sea_level = forcing(0, time, curves);
    now.sea_level[when] = sea_level;
    bool usable = is_usable(sea_level);
    for (int n = 0; n < 2 * RIVERS; n++) {
        River& river = now.rivers[n / 2];
        const double flux = forcing(1 + n, time, curves), compacted = flux / course.compaction[n % 2];
        (n % 2 ? river.supply[when].mud : river.supply[when].sand) = compacted / course.spacing[river.axis];
        volumes[n % 2] += compacted * course.open_lengths[n / 2];
        usable &= is_usable(flux) && flux >= 0;
    }
    return usable;
}

extern "C" __global__ void pilot(Log* log, Instant* now, Findings* findings, const double* curves, const Course course) {
    now->is_idle = true;
    const double time = log->time, longest = fmin(course.safety / __longlong_as_double(findings->largest_rate), course.max_dt);
    const double after = time + longest, dt = after - time;
    if (log->step >= course.last_step || time >= course.last_time) return;
    if (course.stop - time <= longest * (1 + course.stretch) || !(is_usable(after) && after > time)) return;
    double volumes[2][2] = {};
#pragma unroll 1
    for (int when = 0; when < 2; when++)
        if (!set_forcing(*now, when, when ? after : time, course, curves, volumes[when])) return;

    now->is_idle = false, now->step = log->step++, now->dt = dt;
    log->time = after, findings->largest_rate = 0;
    for (int kind = 0; kind < 2; kind++) {
        double &sum = log->supplied[kind][0], &lost = log->supplied[kind][1];
        const double before = sum, added = dt * (course.source_volumes[kind] + volumes[0][kind]) + lost;
        sum += added;
        lost = added - (sum - before);
    }
}
