// One bit for each cell that is beyond a threshold, laid out as src/domains/mask.rs says.
#include "block.cuh"

// The 32-bit words of a row that a warp takes at once.
constexpr int PIECE = 32;

extern "C" __global__ void mask(const real* field, Block block, double sign, double threshold, unsigned* words) {
    const int row_words = (block.x.cells + 2 + 63) / 64 * 2, pieces_per_row = (row_words + PIECE - 1) / PIECE;
    const i64 pieces = i64(pieces_per_row) * block.y.cells * block.z.cells;
    for (i64 piece = blockIdx.x * blockDim.y + threadIdx.y; piece < pieces; piece += gridDim.x * blockDim.y) {
        const i64 row = piece / pieces_per_row;
        const int first = piece % pieces_per_row * PIECE, j = row % block.y.cells, k = row / block.y.cells;
        const real* values = field + block.row_start(j, k) + block.x.halo;
        const int count = min(PIECE, row_words - first), lane = threadIdx.x;
        unsigned own = 0;
        for (int n = 0; n < count; n++) {
            const int i = 32 * (first + n) + lane - 1;
            const unsigned word = __ballot_sync(WHOLE_WARP, i >= 0 && i < block.x.cells && sign * values[i] > sign * threshold);
            if (n == lane) own = word;
        }
        if (lane < count) words[((k + 1) * i64(block.y.cells + 1) + j + 1) * row_words + first + lane] = own;
    }
}
