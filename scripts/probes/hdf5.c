// Succeeds if HDF5 is recent, has its high-level library, and uses no other MPI than the one that this is linked with.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <hdf5.h>
#include <mpi.h>
#include <stdio.h>

// Older versions cannot switch off file locking.
#if !H5_VERSION_GE(1, 10, 7) || (H5_VERSION_GE(1, 11, 0) && !H5_VERSION_GE(1, 12, 1))
#error this HDF5 is too old: halite needs 1.10.7, or 1.12.1 or newer
#endif

herr_t H5DSset_scale(hid_t axis, const char *name);

// The linker must find these.
void *needed[] = {(void *)H5DSset_scale, (void *)MPI_Initialized};

int main(void) {
    unsigned major, minor, release;
    H5get_libversion(&major, &minor, &release);
    if (major != H5_VERS_MAJOR || minor != H5_VERS_MINOR || release != H5_VERS_RELEASE) {
        printf("the library is of version %u.%u.%u, unlike the headers\n", major, minor, release);
        return 1;
    }

    // Two MPIs link into one program without complaint, so compare HDF5's with the program's. Profilers leave
    // the PMPI names alone. A serial or static HDF5 brings no MPI of its own.
    Dl_info hdf5, mpi;
    if (!dladdr(dlsym(RTLD_DEFAULT, "H5get_libversion"), &hdf5)) return 0;
    void *theirs = dlsym(dlopen(hdf5.dli_fname, RTLD_LAZY), "PMPI_Initialized");
    if (dladdr(theirs, &mpi) && theirs != dlsym(RTLD_DEFAULT, "PMPI_Initialized")) {
        printf("this HDF5 was built with another MPI, %s\n", mpi.dli_fname);
        return 1;
    }
    return 0;
}
