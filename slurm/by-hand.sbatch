#!/bin/bash
# A batch script to adapt, for those who would rather not use `halite submit`:
#
#     sbatch by-hand.sbatch melt.toml out/melt [backend]
#
# The backend is cuda unless you name another, so that a job whose CUDA is missing fails at once.
#
#SBATCH --nodes=2
#SBATCH --time=24:00:00
#
# One rank for each GPU. Ask for GPUs by node, not by task: a rank that cannot see its neighbors'
# GPUs cannot copy to them, and its halos go through the host instead.
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=2
#
# Five minutes before the limit, every rank gets SIGUSR1. A run that needs longer stops earlier by itself.
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# Load the modules that halite was built with, and a CUDA toolkit.
# module load openmpi hdf5 cuda
export SLURM_EXPORT_ENV=ALL
# Slurm 22.05's default barrier does not wait for other nodes, and MPI then sometimes crashes as it starts.
export SLURM_PMIX_FENCE=ring

export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK

before=$(echo "$2"/checkpoint-*.h5)

# A requeued job numbers its steps from 0 again, and PMIx may have left an earlier part's socket under
# that number, which would fail the launch. Empty steps use up the old numbers.
for ((part = 0; part < ${SLURM_RESTART_COUNT:-0}; part++)); do
    srun --mpi=none --nodes=1 --ntasks=1 true 2>/dev/null
done

# --resume starts the run if there is no checkpoint, so every part has the same command.
# Without --wait, the neighbors of a rank that died would hold their nodes until the time limit.
# Use --mpi=pmi2 with MPICH.
srun --mpi=pmix --wait=60 --gpu-bind=none --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    halite run "$1" --out "$2" --resume --backend "${3:-cuda}"
status=$?

# 75 means stopped early. A job that wrote no new checkpoint would only repeat itself.
if ((status == 75)) && [ "$(echo "$2"/checkpoint-*.h5)" != "$before" ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
