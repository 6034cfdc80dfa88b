// Adds a batch of the spectrum's lines to the sums. The twin of src/models/copolymer/spectrum/modes.rs,
// which explains the structs. A thread takes one segment of a line.
#include "exact_sum.cuh"
#include "fixed_point.cuh"

constexpr int SEGMENT = 32, TERMS = 6;
constexpr double SHELL_ROUNDING = 0.5 + 1e-9;

struct Wave {
    double number, half_sine, half_cosine;

    __device__ Wave less(const Wave& other, double longest) const {
        const double apart = fabs(number - other.number);
        return {2 * apart > longest ? longest - apart : apart, half_sine * other.half_cosine - half_cosine * other.half_sine,
                half_cosine * other.half_cosine + half_sine * other.half_sine};
    }
};

struct Column {
    Wave wave, slip;
    unsigned copies, window_row;
};

struct Constants {
    double laplacian[3], electric[3], b, d, longest;
    FixedPoint fixed;
    u64 shells, samples, rows, first_column;
};

struct Places {
    u64 first_line, xz, columns, yz, rows, end;
};

using Sums = Limbs<u64, 2>;

// Gives the mode's shell.
__device__ u64 weights(const Constants& c, const Wave (&k)[3], double (&terms)[TERMS]) {
    const double radius = sqrt(k[0].number * k[0].number + k[1].number * k[1].number + k[2].number * k[2].number);
    double s[3], sine[3];
#pragma unroll
    for (int axis = 0; axis < 3; axis++)
        s[axis] = 2 * k[axis].half_sine * k[axis].half_sine, sine[axis] = 2 * k[axis].half_sine * k[axis].half_cosine;
    const double c1 = c.laplacian[0], c2 = c.laplacian[1], c3 = c.laplacian[2];
    auto slope = [&](double a, double b) { return c1 - c2 * (a + b) + c3 * a * b; };
    const double slopes[3] = {slope(s[1], s[2]), slope(s[0], s[2]), slope(s[0], s[1])};
    const double q = s[0] * slopes[0] + c1 * (s[1] + s[2]) - c2 * s[1] * s[2];
    const double inverse = q > 0 ? 1 / q : 0, stiffness = c.d - c.b * inverse * inverse;
    auto stress = [&](int a, int b) { return sine[a] * sine[b] * slopes[b] * stiffness; };
    terms[0] = 1, terms[1] = radius;
    terms[2] = (c.b + c.electric[0] * s[0] + c.electric[1] * s[1] + c.electric[2] * s[2]) * inverse;
    terms[3] = stress(0, 1), terms[4] = stress(0, 0) - stress(1, 1), terms[5] = stress(1, 1) - stress(2, 2);
    return u64(radius + SHELL_ROUNDING);
}

// `window_sums` is null without projections.
extern "C" __global__ void accumulate(const double2* values, unsigned width, u64 first_line, unsigned lines, Constants c, const Column* columns,
                                 const Wave* waves, u64* totals, unsigned copies, Places places, u64* window_sums) {
    const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x, lane = thread % lines;
    const u64 first = u64(thread / lines) * SEGMENT, line = first_line + lane, rows = max(c.rows, 1ull);
    if (first >= c.samples) return;
    const u64 column_place = line / rows - c.first_column, row_place = line % rows;
    const Column column = columns[column_place];
    const Wave row = waves[c.rows ? c.samples + row_place : 0];
    totals += thread % copies * (TERMS * EXACT_SUM_WORDS + 3 * c.shells);

    double sums[TERMS] = {};
    Sums along_line = {}, in_shell = {};
    u64 shell = 0, shell_modes = 0;
    auto leave_shell = [&] {
        u64* total = totals + TERMS * EXACT_SUM_WORDS + 3 * shell;
        if (shell_modes && shell < c.shells) in_shell.add_atomically(total), atomicAdd(total + 2, shell_modes);
        in_shell = {}, shell_modes = 0;
    };
    for (u64 sample = first; sample < min(first + SEGMENT, c.samples); sample++) {
        const double2 value = values[sample * width + lane];
        const bool is_mean = column.wave.number == 0 && row.number == 0 && sample == 0;
        const double own = is_mean ? 0 : value.x * value.x + value.y * value.y, power = column.copies * own;
        const Wave along = waves[sample], k[3] = {column.wave, (c.rows ? row : along).less(column.slip, c.longest), c.rows ? along : row};
        double terms[TERMS];
        const u64 next_shell = weights(c, k, terms);
#pragma unroll
        for (int n = 0; n < TERMS; n++) sums[n] += terms[n] * power;
        if (next_shell != shell) leave_shell();
        shell = next_shell;
        in_shell += c.fixed.truncate<2>(power);
        shell_modes += column.copies;
        if (window_sums) {
            const Sums fixed = c.fixed.truncate<2>(own);
            along_line += fixed;
            fixed.add_atomically(window_sums + 2 * (places.xz + sample * places.columns + column_place));
            fixed.add_atomically(window_sums + 2 * (places.yz + sample * places.rows + column.window_row + row_place));
        }
    }
    leave_shell();
    if (window_sums) along_line.add_atomically(window_sums + 2 * (line - places.first_line));
#pragma unroll
    for (int n = 0; n < TERMS; n++) add_exactly(totals + n * EXACT_SUM_WORDS, sums[n]);
}
