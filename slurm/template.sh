#!/bin/bash
#@directives

# Written by `halite submit`. Before the time limit, the ranks write a
# checkpoint and stop, and this script queues the next part, until the run finishes or fails.

#@setup

newest_checkpoint() {
    local name step newest=0
    for name in checkpoint-*.h5; do
        step=${name#checkpoint-} step=${step%.h5}
        [[ $step =~ ^[0-9]+$ ]] && ((10#$step > newest)) && newest=$step
    done
    echo "$newest"
}

# The signal is meant for the ranks; this shell must outlive it.
trap : USR1

# A requeued job numbers its steps from 0 again, and PMIx may have left an earlier part's socket under
# that number, which would fail the launch. Empty steps use up the old numbers.
for ((part = 0; part < ${SLURM_RESTART_COUNT:-0}; part++)); do
    srun --mpi=none --nodes=1 --ntasks=1 true 2>/dev/null
done

before=$(newest_checkpoint)
echo "job $SLURM_JOB_ID starts at $(date '+%F %T'), from step $before"
srun @launch
status=$?

# srun's status is that of its worst rank, which may have been killed after the run had stopped well.
if ((status < 75)) || ! grep -qs '^  "status": "stopped"' summary.json; then
    exit "$status"
fi
after=$(newest_checkpoint)
if [ -n "${stop_after:-}" ] && ((after >= stop_after)); then
    exit 0
fi
# The job began before the newest checkpoint if that was damaged.
first=$(sed -n 's/^ *"first_step": \([0-9]*\).*/\1/p' summary.json | tail -n 1)
if ((after == before || after <= first)); then
    echo "the job made no progress, so it is not queued again" >&2
    exit 1
fi
echo "queueing the next part"
#@continue
