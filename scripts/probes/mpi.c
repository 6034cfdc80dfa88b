// Calls MPI without starting it, which a login node may forbid.
#include <mpi.h>

int main(void) {
    int started;
    return MPI_Initialized(&started);
}
