// The kernels of a long step, except its stages.
#include "sediment/long/passes.cuh"
#include "sediment/long/sweep.cuh"
