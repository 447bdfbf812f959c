#!/bin/bash
# Checks and submits a sweep from a compute node, for sites that allow no Python on the login node.
#   sbatch [--partition=P --account=A] slurm/sweep.sbatch FILE [any option of rft sweep]
# It uses $RFT_PYTHON, or else .venv in the working directory, or else the python3 on the PATH.
#SBATCH --job-name=rft-sweep
#SBATCH --time=120
#SBATCH --ntasks=1
#SBATCH --mem=8G
set -euo pipefail
python=python3
[[ -x .venv/bin/python ]] && python=$PWD/.venv/bin/python
exec "${RFT_PYTHON:-$python}" -m rft sweep "$@"
