#!/bin/bash
# A weak scaling study within one allocation: the lattice of the case on each GPU.
#
#     sbatch weak.sbatch melt.toml out/melt-weak [options of halite scale]
#
# It holds all of its nodes throughout. `halite scale --launcher slurm` queues a job for each count instead.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --exclusive
#SBATCH --time=01:00:00

# Load the modules that halite was built with, and a CUDA toolkit.
# module load openmpi hdf5 cuda
export SLURM_EXPORT_ENV=ALL
# Slurm 22.05's default barrier does not wait for other nodes, and MPI then sometimes crashes as it starts.
export SLURM_PMIX_FENCE=ring

most=$((SLURM_JOB_NUM_NODES * SLURM_NTASKS_PER_NODE))
ranks=$most
for ((count = 1; count < most; count *= 2)); do
    ranks+=,$count
done

halite scale "$1" --mode weak --ranks "$ranks" --out "$2" --launcher srun \
    --gpus-per-node "$SLURM_NTASKS_PER_NODE" "${@:3}"
