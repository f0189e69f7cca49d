#!/bin/bash
# Runs MD on eight GPUs of two nodes:
#   sbatch md.sh -in nve.in -var cells 60
# There is one rank for each GPU. Each rank picks its own GPU, and the log lists them. Do not add LAMMPS's
# switches -k, -sf or -pk, because the pair style does not use Kokkos or the GPU package.
#SBATCH --job-name=mlip-md
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=04:00:00

export OMP_NUM_THREADS=1
srun --mpi=pmix lmp "$@"
