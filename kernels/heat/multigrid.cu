// Multigrid's kernels, in one program. src/models/heat/multigrid/algebra.rs says what each does.
#include "heat/multigrid/lattice.cuh"
#include "heat/multigrid/coarse.cuh"
#include "heat/multigrid/coarsen.cuh"
