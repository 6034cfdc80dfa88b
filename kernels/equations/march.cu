// A pass whose stages never leave the chip. The twin of src/models/equations/cuda/march.rs, which prints its arithmetic.
//
// A thread block marches a tile along z. Its WARPS lie along y, and each lane holds CELLS columns of ROWS rows.
// A stage keeps its latest planes in a queue of registers. Neighbors along x come from shuffles. Along y they come from
// the lane's own rows, or from edge rows that other warps left in shared memory a plane earlier, so one barrier serves
// all stages. Tiles overlap by their margins, and a cell outside a stage's rim holds a value that nothing uses.
//
// The host also defines BLOCKS, which must fit a multiprocessor; UNROLL; PIECE, the values that are aligned to move at
// once; INPUTS; EDGE_ROWS; MARGIN_X and MARGIN_Y; and RUN_IN, the planes before a tile's first output.
#include "async_copy.cuh"
#include "equations/pass.cuh"

constexpr int STRIP = 32 * CELLS, HEIGHT = WARPS * ROWS;
// A lane reaches memory by the pieces lane, lane + 32 and so on, which coalesces. Unless a piece is exactly the lane's
// columns, the lanes trade them in shared memory.
constexpr int PIECES = (CELLS + PIECE - 1) / PIECE;
constexpr bool TRADES = CELLS != PIECE;

// A lane's part of a row.
struct alignas((CELLS & -CELLS) * sizeof(real) < 16 ? (CELLS & -CELLS) * sizeof(real) : 16) Cells {
    real at[CELLS];
};

struct alignas(PIECE * sizeof(real)) Piece {
    real at[PIECE];
};

using Rows = Cells[ROWS];
using Plane = Cells[HEIGHT][32];

struct alignas(16) Shared {
    Plane ring[AHEAD + 1][INPUTS];
    Cells edges[EDGE_ROWS ? EDGE_ROWS : 1][WARPS][32];
};

// Division is slow on zero, so cells that nothing uses start from one.
__device__ __forceinline__ Cells ones() {
    Cells cells;
#pragma unroll
    for (int c = 0; c < CELLS; c++) cells.at[c] = 1;
    return cells;
}

// A stage's latest planes, the newest first.
template <int AGES> struct Queue {
    Rows at[AGES];

    __device__ __forceinline__ Queue() {
#pragma unroll
        for (int n = 0; n < AGES * ROWS; n++) at[n / ROWS][n % ROWS] = ones();
    }

    __device__ __forceinline__ void age() {
#pragma unroll
        for (int n = (AGES - 1) * ROWS - 1; n >= 0; n--) at[n / ROWS + 1][n % ROWS] = at[n / ROWS][n % ROWS];
    }
};

// A plane's place in the march, and in the unrolled loop.
struct Turn {
    unsigned count, part;

    // In a ring of that length. Where the length divides the unrolling, it is a constant.
    __device__ __forceinline__ unsigned slot(unsigned later, unsigned length) const { return ((UNROLL % length ? count : part) + later) % length; }
};

// The cells within a rim of the tile: a bit for each of a lane's pieces, and the planes.
struct Extent {
    unsigned pieces;
    int z0;
    unsigned planes;

    __device__ __forceinline__ unsigned pieces_at(int k) const { return unsigned(k - z0) < planes ? pieces : 0; }
};

// Shows the compiler that all lanes have the same value, which can then stay in the warp's own registers.
__device__ __forceinline__ int uniform(int value) { return __shfl_sync(WHOLE_WARP, value, 0); }

struct March {
    const Block& block;
    const Tile tile;
    Shared& shared;
    const int lane = threadIdx.x, warp = WARPS > 1 ? uniform(threadIdx.y) : 0;
    // The first cell that the thread block holds, and the first that the lane does.
    const int left = tile.x0 - MARGIN_X, top = tile.y0 - MARGIN_Y;
    const int x = left + lane * CELLS, y = top + warp * ROWS;
    const bool at_x_wall = uniform(is_ghost(block.x, left) || is_ghost(block.x, tile.x1 + MARGIN_X - 1));
    const bool at_y_wall = uniform(is_ghost(block.y, top) || is_ghost(block.y, tile.y1 + MARGIN_Y - 1));
    // Where the lane's pieces are stored within a plane.
    unsigned places[ROWS][PIECES];
    // For each of its columns and rows that is a ghost, which of the thread block's it mirrors. For the others, -1.
    int image_columns[CELLS], image_rows[ROWS];

    __device__ __forceinline__ March(const Block& block, const Tile& own, Shared& shared)
        : block(block), tile{own.x0, own.x1, uniform(own.y0), uniform(own.y1), uniform(own.z0), uniform(own.z1)}, shared(shared) {
#pragma unroll
        for (int n = 0; n < ROWS * PIECES; n++) {
            const int r = n / PIECES, piece = n % PIECES;
            places[r][piece] = kept(block.y.slot(y + r) * unsigned(block.x.stored()) + block.x.slot(column_of(piece)));
        }
#pragma unroll
        for (int c = 0; c < CELLS; c++) image_columns[c] = kept(image_within(block.x, x + c, left, STRIP));
#pragma unroll
        for (int r = 0; r < ROWS; r++) image_rows[r] = kept(image_within(block.y, y + r, top, HEIGHT));
    }

    static __device__ __forceinline__ int image_within(const Axis& axis, int i, int first, int count) {
        return is_ghost(axis, i) ? clamp(image_of(axis, i) - first, 0, count - 1) : -1;
    }

    // Nothing is stored beyond a wall.
    static __device__ __forceinline__ int lowest(const Axis& axis, int i) { return axis.low == MIRROR ? max(i, 0) : i; }
    static __device__ __forceinline__ int highest(const Axis& axis, int i) { return axis.high == MIRROR ? min(i, axis.cells) : i; }

    __device__ __forceinline__ int column_of(int piece) const { return left + (lane + 32 * piece) * PIECE; }

    __device__ __forceinline__ Extent extent(int rim_x, int rim_y, int rim_z) const {
        unsigned pieces = 0;
#pragma unroll
        for (int n = 0; n < ROWS * PIECES; n++) {
            const int i = column_of(n % PIECES), j = y + n / PIECES;
            const bool has_column = i + PIECE > lowest(block.x, tile.x0 - rim_x) && i < highest(block.x, tile.x1 + rim_x);
            const bool has_row = j >= lowest(block.y, tile.y0 - rim_y) && j < highest(block.y, tile.y1 + rim_y);
            pieces |= unsigned(has_column && has_row) << n;
        }
        const int z0 = lowest(block.z, tile.z0 - rim_z);
        return {kept(pieces), z0, unsigned(highest(block.z, tile.z1 + rim_z) - z0)};
    }

    __device__ __forceinline__ real* plane_in(real* array, unsigned slot) const {
        return kept(array + u64(slot) * unsigned(block.x.stored() * block.y.stored()));
    }

    __device__ __forceinline__ Piece* piece_in(Plane& plane, int r, int piece) const {
        return reinterpret_cast<Piece*>(plane[warp * ROWS + r]) + lane + 32 * piece;
    }

    __device__ __forceinline__ void fetch(Plane& to, real* array, const Extent& extent, int k) const {
        const unsigned pieces = extent.pieces_at(k);
        const real* from = plane_in(array, wrapped_once(k + block.z.halo, block.z.low == WRAP ? block.z.cells : 0));
#pragma unroll
        for (int n = 0; n < ROWS * PIECES; n++)
            if (pieces >> n & 1) start_copy(piece_in(to, n / PIECES, n % PIECES), from + places[n / PIECES][n % PIECES]);
    }

    __device__ __forceinline__ void take(Rows& rows, const Plane& arrived) const {
#pragma unroll
        for (int r = 0; r < ROWS; r++) rows[r] = arrived[warp * ROWS + r][lane];
    }

    // Shows the lanes each other's rows, in a plane of the ring that has been taken already.
    __device__ __forceinline__ void show(const Rows& rows, Plane& spare) const {
        __syncwarp();
#pragma unroll
        for (int r = 0; r < ROWS; r++) spare[warp * ROWS + r][lane] = rows[r];
        __syncwarp();
    }

    __device__ __forceinline__ void store(real* array, const Extent& own, int k, const Rows& rows, Plane& spare) const {
        const unsigned pieces = own.pieces_at(k);
        real* to = plane_in(array, k + block.z.halo);
        if (TRADES) show(rows, spare);
#pragma unroll
        for (int n = 0; n < ROWS * PIECES; n++) {
            const int r = n / PIECES;
            Piece piece;
#pragma unroll
            for (int c = 0; c < PIECE; c++) piece.at[c] = rows[r].at[c];
            if (TRADES && (CELLS % PIECE == 0 || pieces >> n & 1)) piece = *piece_in(spare, r, n % PIECES);
            if (pieces >> n & 1) *reinterpret_cast<Piece*>(to + places[r][n % PIECES]) = piece;
        }
    }

    // An edge row of the warp that lies so many further along y.
    __device__ __forceinline__ Cells& edge(int row, int warps) const { return shared.edges[row][clamp(warp + warps, 0, WARPS - 1)][lane]; }

    // These three fill a new plane's ghosts, each with rule(is_high, image, i, j, k). Only tiles at a wall pay for it.
    template <class Rule> __device__ __forceinline__ void mirror_x(Rows& rows, int k, Plane& spare, Rule rule) const {
        if (!at_x_wall) return;
        show(rows, spare);
#pragma unroll
        for (int c = 0; c < CELLS; c++) {
            if (image_columns[c] < 0) continue;
#pragma unroll
            for (int r = 0; r < ROWS; r++) {
                const real image = reinterpret_cast<const real*>(spare[warp * ROWS + r])[image_columns[c]];
                rows[r].at[c] = rule(is_high(block.x, x + c), image, x + c, y + r, k);
            }
        }
    }

    template <class Rule> __device__ __forceinline__ void mirror_y(Rows& rows, int k, Plane& spare, Rule rule) const {
        if (!at_y_wall) return;
        show(rows, spare);
        __syncthreads();
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            if (image_rows[r] < 0) continue;
            const Cells images = spare[image_rows[r]][lane];
#pragma unroll
            for (int c = 0; c < CELLS; c++) rows[r].at[c] = rule(is_high(block.y, y + r), images.at[c], x + c, y + r, k);
        }
        __syncthreads();
    }

    // A ghost above the high wall finds its image in the queue. One below the low wall has come too early, and is
    // mended when its image comes; the host has the stage lead its readers by enough for that.
    template <int DEPTH, int AGES, class Rule> __device__ __forceinline__ void mirror_z(Queue<AGES>& queue, int k, Rule rule) const {
        static_assert(AGES >= 2 * DEPTH, "the queue must hold a ghost and its image");
        const int plane = block.z.origin + k;
        if (unsigned(plane - DEPTH) < unsigned(block.z.total - DEPTH)) return;
#pragma unroll
        for (int m = 0; m < DEPTH; m++) {
            if (plane == m) reflect(queue.at[0], queue.at[2 * m + 1], false, k - 2 * m - 1, rule);
            if (plane == block.z.total + m) reflect(queue.at[2 * m + 1], queue.at[0], true, k, rule);
        }
    }

    template <class Rule> __device__ __forceinline__ void reflect(const Rows& images, Rows& ghosts, bool is_high, int k, Rule rule) const {
#pragma unroll
        for (int n = 0; n < ROWS * CELLS; n++) {
            const int r = n / CELLS, c = n % CELLS;
            ghosts[r].at[c] = rule(is_high, images[r].at[c], x + c, y + r, k);
        }
    }

    // For each plane k of the outputs: fetch(planes, k) starts its inputs on their way, and advance(planes, turn, k)
    // takes them through all stages.
    template <class Fetch, class Advance> __device__ __forceinline__ void run(Fetch fetch, Advance advance) const {
#pragma unroll 1
        for (int n = 0; n < (AHEAD + 1) * INPUTS * ROWS; n++) shared.ring[n / ROWS / INPUTS][n / ROWS % INPUTS][warp * ROWS + n % ROWS][lane] = ones();
        __syncwarp();
        const int first = tile.z0 - RUN_IN;
#pragma unroll 1
        for (int n = 0; n < AHEAD; n++) fetch(shared.ring[n], first + n), end_row();
#pragma unroll 1
        for (unsigned count = 0; first + int(count) < tile.z1; count += UNROLL) {
#pragma unroll
            for (unsigned part = 0; part < UNROLL; part++) {
                const Turn turn = {count + part, part};
                const int k = first + turn.count;
                fetch(shared.ring[turn.slot(AHEAD, AHEAD + 1)], k + AHEAD);
                end_row();
                await_oldest_row();
                if (TRADES) __syncwarp();
                advance(shared.ring[turn.slot(0, AHEAD + 1)], turn, k);
                if (EDGE_ROWS) __syncthreads();
                else __syncwarp();
            }
        }
        // No copy may outlive the thread block.
        for (int n = 0; n < AHEAD; n++) end_row();
        await_oldest_row();
    }
};

// Defines compute(a, numbers, march).
#include "equations/printed.cuh"

extern "C" __global__ void __launch_bounds__(32 * WARPS, BLOCKS) pass(Arguments a, Numbers numbers, const Tile* tiles) {
    extern __shared__ Shared shared[];
    compute(a, numbers, March(a.block, tiles[blockIdx.x], shared[0]));
}
