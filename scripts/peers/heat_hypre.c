/* Conjugate gradients with hypre's PFMG, on the cube or the fin of `halite bench heat`.
 *
 *     mpirun heat_hypre cube CELLS  |  mpirun heat_hypre fin CELLS_X CELLS_Y
 *
 * Prints the unknowns and the largest temperature, and then the seconds of each of four set-ups with
 * their solve. Ranks take slabs along the last axis.
 */
#include <HYPRE_struct_ls.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { REPEATS = 4, MAX_ENTRIES = 7 };
typedef struct { int low[3], high[3]; } Box;

static int dimensions, cells[2];

/* A row: the diagonal, and the lower and upper neighbor along each axis. Returns the load. */
static double cube_row(const int node[3], double* row) {
    const double link = 1.0 / cells[0];
    row[0] = 6 * link;
    for (int axis = 0; axis < 3; axis++) {
        row[1 + 2 * axis] = node[axis] > 1 ? -link : 0;
        row[2 + 2 * axis] = node[axis] < cells[0] - 1 ? -link : 0;
    }
    return link * link * link;
}

static int is_solid(int i, int j) { return i >= 0 && j >= 0 && i < cells[0] && j < (i < cells[0] / 5 ? cells[1] : cells[1] / 2); }

/* For the rise over the air's temperature. */
static double fin_row(const int node[3], double* row) {
    const int i = node[0], j = node[1], sw = is_solid(i - 1, j - 1), se = is_solid(i, j - 1), nw = is_solid(i - 1, j), ne = is_solid(i, j);
    const double dx = 0.040 / cells[0], dy = 0.012 / cells[1], along = 83 * dy / dx, across = 83 * dx / dy;
    const double upright = ((sw != se) + (nw != ne)) * dy / 2, level = ((sw != nw) + (se != ne)) * dx / 2;
    row[1] = -along * (sw + nw), row[2] = -along * (se + ne), row[3] = -across * (sw + se), row[4] = -across * (nw + ne);
    row[0] = 80 * (level + (i ? upright : 0)) - row[1] - row[2] - row[3] - row[4];
    return i ? 0 : 40000 * upright;
}

static long volume(const Box* box) {
    long count = 1;
    for (int axis = 0; axis < 3; axis++) count *= fmax(box->high[axis] - box->low[axis] + 1, 0);
    return count;
}

/* Cuts the boxes, which are stacked along the last axis, down to this rank's equal share of their nodes. */
static long keep_share(Box* boxes, int count, int rank, int ranks) {
    long total = 0, before = 0;
    for (int n = 0; n < count; n++) total += volume(boxes + n);
    for (int n = 0, axis = dimensions - 1; n < count; n++) {
        const Box whole = boxes[n];
        const double layer = volume(&whole) / (whole.high[axis] - whole.low[axis] + 1.0);
        boxes[n].low[axis] += fmax(ceil((total * rank / ranks - before) / layer), 0);
        boxes[n].high[axis] = fmin(whole.low[axis] + ceil((total * (rank + 1) / ranks - before) / layer) - 1, whole.high[axis]);
        before += volume(&whole);
    }
    return total;
}

static double solve(HYPRE_StructMatrix matrix, HYPRE_StructVector load, HYPRE_StructVector solution) {
    HYPRE_StructSolver outer, inner;
    HYPRE_StructVectorSetConstantValues(solution, 0);
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    HYPRE_StructPFMGCreate(MPI_COMM_WORLD, &inner);
    HYPRE_StructPFMGSetMaxIter(inner, 1);
    HYPRE_StructPFMGSetTol(inner, 0);
    HYPRE_StructPFMGSetZeroGuess(inner);
    /* The quickest settings found: five- or seven-point coarse levels, and symmetric red-black sweeps. */
    HYPRE_StructPFMGSetRAPType(inner, 1);
    HYPRE_StructPFMGSetRelaxType(inner, 2);
    HYPRE_StructPCGCreate(MPI_COMM_WORLD, &outer);
    HYPRE_StructPCGSetTol(outer, 1e-8);
    HYPRE_StructPCGSetTwoNorm(outer, 1);
    HYPRE_StructPCGSetPrecond(outer, HYPRE_StructPFMGSolve, HYPRE_StructPFMGSetup, inner);
    HYPRE_StructPCGSetup(outer, matrix, load, solution);
    HYPRE_StructPCGSolve(outer, matrix, load, solution);
    MPI_Barrier(MPI_COMM_WORLD);
    const double seconds = MPI_Wtime() - start;
    HYPRE_StructPCGDestroy(outer);
    HYPRE_StructPFMGDestroy(inner);
    return seconds;
}

int main(int argc, char** argv) {
    int rank, ranks, entries[MAX_ENTRIES];
    MPI_Init(&argc, &argv);
    HYPRE_Init();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    dimensions = strcmp(argv[1], "cube") ? 2 : 3, cells[0] = atoi(argv[2]), cells[1] = atoi(argv[argc - 1]);
    const int width = 1 + 2 * dimensions, count = 4 - dimensions, last = cells[0] - 1;
    Box boxes[2] = {{{0, 0, 0}, {cells[0], cells[1] / 2, 0}}, {{0, cells[1] / 2 + 1, 0}, {cells[0] / 5, cells[1], 0}}};
    if (dimensions == 3) boxes[0] = (Box){{1, 1, 1}, {last, last, last}};
    const long unknowns = keep_share(boxes, count, rank, ranks);

    HYPRE_StructGrid grid;
    HYPRE_StructGridCreate(MPI_COMM_WORLD, dimensions, &grid);
    for (Box* box = boxes; box < boxes + count; box++)
        if (volume(box)) HYPRE_StructGridSetExtents(grid, box->low, box->high);
    HYPRE_StructGridAssemble(grid);
    HYPRE_StructStencil stencil;
    HYPRE_StructStencilCreate(dimensions, width, &stencil);
    for (int n = 0; n < width; n++) {
        int step[3] = {0, 0, 0};
        if (n) step[(n - 1) / 2] = 1 - n % 2 * 2;
        HYPRE_StructStencilSetElement(stencil, entries[n] = n, step);
    }
    HYPRE_StructMatrix matrix;
    HYPRE_StructVector vectors[2];
    HYPRE_StructMatrixCreate(MPI_COMM_WORLD, grid, stencil, &matrix);
    HYPRE_StructMatrixSetSymmetric(matrix, 1);
    HYPRE_StructMatrixInitialize(matrix);
    for (int n = 0; n < 2; n++) HYPRE_StructVectorCreate(MPI_COMM_WORLD, grid, vectors + n), HYPRE_StructVectorInitialize(vectors[n]);

#define EACH_NODE \
    for (Box* box = boxes; box < boxes + count; box++) \
        for (int node[3] = {0, 0, box->low[2]}; node[2] <= box->high[2]; node[2]++) \
            for (node[1] = box->low[1]; node[1] <= box->high[1]; node[1]++) \
                for (node[0] = box->low[0]; node[0] <= box->high[0]; node[0]++)
    double row[MAX_ENTRIES], seconds[REPEATS], value, largest = 0;
    EACH_NODE {
        HYPRE_StructVectorSetValues(vectors[0], node, (dimensions == 3 ? cube_row : fin_row)(node, row));
        HYPRE_StructMatrixSetValues(matrix, node, width, entries, row);
    }
    HYPRE_StructMatrixAssemble(matrix);
    for (int n = 0; n < 2; n++) HYPRE_StructVectorAssemble(vectors[n]);
    for (int n = 0; n < REPEATS; n++) seconds[n] = solve(matrix, vectors[0], vectors[1]);
    EACH_NODE HYPRE_StructVectorGetValues(vectors[1], node, &value), largest = fmax(largest, value);
    MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0) printf("%ld %.12g %g %g %g %g\n", unknowns, largest + (dimensions == 2 ? 288 : 0), seconds[0], seconds[1], seconds[2], seconds[3]);
    HYPRE_Finalize();
    MPI_Finalize();
}
