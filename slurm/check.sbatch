#!/bin/bash
# Runs `rft check` on one compute node, with all the GPUs that the job is given.
#   sbatch --gpus-per-node=8 [--partition=P --account=A] slurm/check.sbatch [NAME ...] [--out FILE]
# It uses $RFT_PYTHON, or else .venv in the working directory, or else the python3 on the PATH.
#SBATCH --job-name=rft-check
#SBATCH --time=60
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=64G
set -euo pipefail
python=python3
[[ -x .venv/bin/python ]] && python=$PWD/.venv/bin/python
exec "${RFT_PYTHON:-$python}" -m rft check "$@"
