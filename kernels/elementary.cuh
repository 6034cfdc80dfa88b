// The functions of formulas. The twin of src/case/formula/elementary.rs; CUDA's own round differently.
#pragma once
#include "block.cuh"

namespace twin {

constexpr double PI = 3.141592653589793, FRAC_PI_2 = PI / 2, FRAC_2_PI = 0.6366197723675814, SQRT_2 = 1.4142135623730951;
constexpr double LN_2 = 0.6931471805599453, LOG2_E = 1.4426950408889634, LOG10_E = 0.4342944819032518;
constexpr double LN_2_REST = 2.3190468138462996e-17, FRAC_PI_2_REST = 6.123233995736766e-17;
constexpr double TWO_TO_52 = 4503599627370496.0, MAX_MULTIPLIED_POWER = 64;

__device__ inline double number(u64 bits) { return __longlong_as_double(bits); }
__device__ inline double power_of_two(double exponent) { return number(u64(__double_as_longlong(exponent + 1023 + TWO_TO_52)) << 52); }
__device__ inline double limited(double x, double limit) { return x < -limit ? -limit : x > limit ? limit : x; }

__device__ inline double abs(double x) { return ::fabs(x); }
__device__ inline double sqrt(double x) { return ::sqrt(x); }
__device__ inline double floor(double x) { return ::floor(x); }
__device__ inline double ceil(double x) { return ::ceil(x); }
__device__ inline double min(double a, double b) { return a < b || a != a ? a : b; }
__device__ inline double max(double a, double b) { return a > b || a != a ? a : b; }
__device__ inline double fma(double a, double b, double c) { return ::fma(a, b, c); }
__device__ inline float fma(float a, float b, float c) { return ::fmaf(a, b, c); }
__device__ inline double where(double a, double b, double c) { return a != 0 ? b : c; }
__device__ inline float where(float a, float b, float c) { return a != 0 ? b : c; }

__device__ inline double odd_series(double x) {
    double sum = 0;
#pragma unroll
    for (int n = 11; n >= 0; n--) sum = 1.0 / (2 * n + 1) + x * sum;
    return sum;
}

__device__ inline double factorial_series(double x, int first) {
    double sum = 1;
#pragma unroll
    for (int n = 9; n >= 1; n--) sum = 1 + x * (1.0 / ((2 * n + first - 1) * (2 * n + first))) * sum;
    return sum;
}

__device__ inline double exp(double x) {
    x = limited(x, 750);
    const double twos = floor(x * LOG2_E + 0.5), rest = ::fma(-twos, LN_2, x) - twos * LN_2_REST;
    const double square = rest * rest, half = floor(0.5 * twos);
    return (factorial_series(square, 0) + rest * factorial_series(square, 1)) * power_of_two(half) * power_of_two(twos - half);
}

__device__ inline double log(double x) {
    if (!(x > 0 && x < power_of_two(1024))) return x == 0 ? -power_of_two(1024) : x > 0 ? x : number(~0ull);
    const double shift = x < power_of_two(-1022) ? 54 : 0;
    const u64 bits = __double_as_longlong(x * power_of_two(shift));
    double mantissa = number(bits << 12 >> 12 | 1023ull << 52);
    const double carry = mantissa > SQRT_2;
    mantissa *= power_of_two(-carry);
    const double twos = (i64(bits >> 52) - 1023) - shift + carry, ratio = (mantissa - 1) / (mantissa + 1);
    return twos * LN_2 + (2 * ratio * odd_series(ratio * ratio) + twos * LN_2_REST);
}

__device__ inline double whole_power(double x, double y) {
    double power = 1, square = x;
    for (int count = abs(y); count > 0; square *= square, count /= 2) power *= count % 2 == 1 ? square : 1;
    return y < 0 ? 1 / power : power;
}

__device__ inline double log10(double x) {
    const double value = log(x) * LOG10_E, nearest = floor(value + 0.5);
    return abs(nearest) <= 22 && whole_power(10, nearest) == x ? nearest : value;
}

__device__ inline double pow(double x, double y) {
    const bool is_whole = y == floor(y);
    if (is_whole && abs(y) <= MAX_MULTIPLIED_POWER) return whole_power(x, y);
    const double sign = x < 0 && is_whole && y * 0.5 != floor(y * 0.5) ? -1 : 1;
    return sign * exp(y * log(is_whole ? abs(x) : x));
}

__device__ inline double wave(double x, double ahead) {
    const double quarters = floor(x * FRAC_2_PI + 0.5);
    const double rest = limited(::fma(-quarters, FRAC_PI_2, x) - quarters * FRAC_PI_2_REST, 1);
    const double quarter = (quarters + ahead) - 4 * floor((quarters + ahead) * 0.25);
    const double value = quarter == 1 || quarter == 3 ? factorial_series(-rest * rest, 0) : rest * factorial_series(-rest * rest, 1);
    return quarter >= 2 ? -value : value;
}

__device__ inline double sin(double x) { return wave(x, 0); }
__device__ inline double cos(double x) { return wave(x, 1); }
__device__ inline double tan(double x) { return sin(x) / cos(x); }

__device__ inline double atan(double x) {
    const auto halve_angle = [](double x) { return x / (1 + sqrt(1 + x * x)); };
    const bool is_steep = abs(x) > 1;
    const double small = halve_angle(halve_angle(is_steep ? 1 / x : x)), angle = 4 * small * odd_series(-small * small);
    return is_steep ? ::copysign(FRAC_PI_2, x) - angle : angle;
}

__device__ inline double atan2(double y, double x) {
    const double angle = x == 0 && y == 0 ? 0 : atan(abs(y / x));
    return ::copysign(x < 0 ? PI - angle : angle, y);
}

__device__ inline double asin(double x) { return atan2(x, sqrt((1 - x) * (1 + x))); }
__device__ inline double acos(double x) { return atan2(sqrt((1 - x) * (1 + x)), x); }
__device__ inline double sinh(double x) { return abs(x) < 1 ? x * factorial_series(x * x, 1) : 0.5 * (exp(x) - exp(-x)); }
__device__ inline double cosh(double x) { return 0.5 * (exp(x) + exp(-x)); }
__device__ inline double tanh(double x) { return abs(x) > 20 ? ::copysign(1.0, x) : sinh(x) / cosh(x); }

// A measured curve, as `rows` times and then as many values, moved later by `shift`. It is constant beyond its ends.
// The twin of `Curve::at`.
__device__ inline double curve(const double* times, i64 rows, double t, double shift = 0) {
    i64 next = 0;
    for (i64 end = rows; next < end;) {
        const i64 middle = (next + end) / 2;
        if (shift + times[middle] <= t) next = middle + 1;
        else end = middle;
    }
    const double* values = times + rows;
    if (next == 0 || next == rows) return values[next == 0 ? 0 : rows - 1];
    const double part = ((t - shift) - times[next - 1]) / (times[next] - times[next - 1]);
    return values[next - 1] + part * (values[next] - values[next - 1]);
}

// A curve from time 0 whose last time is its period. The twin of `TimeCurve::value`.
__device__ inline double repeated_curve(const double* times, i64 rows, double t) {
    const double period = times[rows - 1], guess = floor(t / period);
    const double cycle = guess - 1 + (guess * period <= t) + ((guess + 1) * period <= t);
    return curve(times, rows, t, cycle * period);
}

}  // namespace twin
