// Copies values of any size between a list and their places in a buffer. src/device/cuda/lists.rs launches it.
#include "block.cuh"

extern "C" __global__ void copy_list(unsigned char* buffer, const u64* places, unsigned char* list, u64 count, unsigned bytes,
                                     bool is_to_list) {
    const u64 n = u64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (n >= count) return;
    unsigned char *in_buffer = buffer + places[n] * bytes, *in_list = list + n * bytes;
    for (unsigned byte = 0; byte < bytes; byte++) {
        if (is_to_list) in_list[byte] = in_buffer[byte];
        else in_buffer[byte] = in_list[byte];
    }
}
