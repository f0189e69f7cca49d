#!/bin/bash
# Trains a potential over as many jobs as it takes:
#   sbatch train.sh train.xyz --preset accurate --batch-atoms 1024
# Shortly before the job ends, mlip-train writes a checkpoint and exits with status 75, and this script requeues
# the job. If the job is pre-empted or its node fails, SLURM requeues it. Either way, training goes on from the
# last checkpoint.
#SBATCH --job-name=mlip-train
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=USR1@120

srun --mpi=pmix mlip-train "$@"
status=$?
if [ "$status" -eq 75 ]; then
  scontrol requeue "$SLURM_JOB_ID"
  exit
fi
exit "$status"
