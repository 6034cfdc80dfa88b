// A field's values on a box of the lattice. The twin of src/numerics/sample/host.rs.
#include "random.cuh"
// The host prints `formula(x, y, z, t)` from the expression graph.
#include "formula.cuh"

// The types of stored number are those of src/readers/numbers.rs.
enum Source : int { U8, U16, U32, U64, I8, I16, I32, I64, F16, F32, F64, UNIFORM, FORMULA, RANDOM };

struct Sampling {
    i64 first[3];
    u64 size[3], shape[3];
    // A value's place is (index + within) * spacing.
    double spacing[3], within;
    int source;
    bool is_single;
    // The uniform value, or the amplitude of random ones.
    double number;
    u64 seed, step;
    // Where the box lies in its target.
    u64 start, row, plane;
};

template <typename T>
__device__ double widened(const unsigned char* stored, u64 n) {
    return reinterpret_cast<const T*>(stored)[n];
}

__device__ double half_value(unsigned short bits) {
    const u64 sign = u64(bits >> 15) << 63, magnitude = bits & 0x7FFF;
    if (magnitude >= 0x7C00) return __longlong_as_double(sign | 0x7FFull << 52 | magnitude << 42);
    // Scaling by 2^1008 corrects the exponent's bias, for subnormal numbers too.
    return __longlong_as_double(sign | magnitude << 42) * __longlong_as_double(2031ull << 52);
}

__device__ double value_at(const Sampling& sampling, const i64 (&cell)[3], const unsigned char* stored, u64 n) {
    const auto place = [&](int axis) { return (cell[axis] + sampling.within) * sampling.spacing[axis]; };
    const u64 cell_number = (cell[2] * sampling.shape[1] + cell[1]) * sampling.shape[0] + cell[0];
    switch (sampling.source) {
        case U8: return stored[n];
        case U16: return widened<unsigned short>(stored, n);
        case U32: return widened<unsigned>(stored, n);
        case U64: return widened<u64>(stored, n);
        case I8: return widened<signed char>(stored, n);
        case I16: return widened<short>(stored, n);
        case I32: return widened<int>(stored, n);
        case I64: return widened<i64>(stored, n);
        case F16: return half_value(reinterpret_cast<const unsigned short*>(stored)[n]);
        case F32: return widened<float>(stored, n);
        case F64: return widened<double>(stored, n);
        case FORMULA: return formula(place(0), place(1), place(2), 0);
        case RANDOM: return sampling.number * symmetric_uniform(philox<10>(sampling.seed, sampling.step, cell_number));
        default: return sampling.number;
    }
}

// Lowers `fault` to the first place in the box whose value is not finite as it is stored.
extern "C" __global__ void sample(const Sampling sampling, const unsigned char* stored, unsigned char* target, u64* fault) {
    const u64 n = u64(blockIdx.x) * blockDim.x + threadIdx.x, row = n / sampling.size[0];
    const u64 i = n - row * sampling.size[0], k = row / sampling.size[1], j = row - k * sampling.size[1];
    if (k >= sampling.size[2]) return;
    const i64 cell[3] = {sampling.first[0] + i64(i), sampling.first[1] + i64(j), sampling.first[2] + i64(k)};
    const u64 offset = sampling.start + k * sampling.plane + j * sampling.row + i;
    double value = value_at(sampling, cell, stored, n);
    if (sampling.is_single) value = reinterpret_cast<float*>(target)[offset] = float(value);
    else reinterpret_cast<double*>(target)[offset] = value;
    // Reading first spares the atomics of a terrain that is half sea.
    if (!isfinite(value) && n < *fault) atomicMin(fault, n);
}
