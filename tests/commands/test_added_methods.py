"""The worked examples of an operator's own methods."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.support.files import read_matrix
from tests.support.needs import package, program

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_python_and_r_methods_take_part_in_a_job_and_its_verdict(scimc, study_files, tmp_path):
    program("R"), package("rpy2")
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", *install, EXAMPLES / "python-method"], check=True)
    added = {"PYTHONPATH": tmp_path / "site", "SCIMC_R_METHODS_DIR": EXAMPLES / "r-methods"}
    assert "components=10" in scimc("methods", **added).stdout

    choice = ["--methods", "low-rank-fill,cluster-mean", "--set", "cluster-mean.components=3"]
    scimc("run", study_files["matrix"], "--clusters", 3, *choice, "--out", "out", **added)
    ranking = json.loads((tmp_path / "out" / "verdict.json").read_text())["ranking"]
    assert sorted(ranking) == ["cluster-mean", "low-rank-fill", "raw"]

    scimc("impute", study_files["matrix"], "--method", "cluster-mean", "--clusters", 3, "-o", "r.csv", **added)
    counts, imputed = read_matrix(study_files["matrix"]).to_numpy(), read_matrix(tmp_path / "r.csv").to_numpy()
    assert np.array_equal(imputed[counts > 0], counts[counts > 0])
    assert (imputed[counts == 0] > 0).mean() > 0.9


def test_an_error_in_r_is_passed_on_as_a_sentence(scimc, study_files, tmp_path):
    program("R"), package("rpy2")
    (tmp_path / "broken.toml").write_text('label = "B"\nsummary = "S."\ncitation = "C."\n')
    (tmp_path / "broken.R").write_text('impute <- function(x) stop("too few ", ncol(x))')
    arguments = ["impute", study_files["matrix"], "--method", "broken", "-o", "o.csv"]
    assert "too few 60" in scimc(*arguments, status=2, SCIMC_R_METHODS_DIR=".").stderr.splitlines()[-1]


def test_an_added_method_cannot_take_the_name_of_one_of_ours(scimc, tmp_path):
    (tmp_path / "magic.toml").write_text('label = "M"\nsummary = "S."\ncitation = "C."\n')
    assert "is taken" in scimc("methods", status=2, SCIMC_R_METHODS_DIR=".").stderr
