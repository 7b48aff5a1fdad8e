"""Run NIMBLE's dCRP sampler, through the command in $NIMBLE_RSCRIPT."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

RSCRIPT = shlex.split(os.environ.get("NIMBLE_RSCRIPT", "Rscript"))


def is_installed():
    if not shutil.which(RSCRIPT[0]):
        return False
    return not subprocess.run([*RSCRIPT, "-e", "library(nimble)"], capture_output=True).returncode


def run(likelihood, y, base_mean, iterations):
    """Return draws of the number of clusters and the entropy, their time, and that of start-up."""
    with tempfile.TemporaryDirectory() as folder:
        data, output = Path(folder, "y.txt"), Path(folder, "summaries.txt")
        np.savetxt(data, y)
        script = Path(__file__).with_suffix(".R")
        arguments = map(str, [script, data, base_mean, iterations, output, likelihood])
        done = subprocess.run([*RSCRIPT, *arguments], capture_output=True, check=True)
        first, seconds = map(float, done.stdout.split()[-2:])
        return np.loadtxt(output).T, seconds, first
