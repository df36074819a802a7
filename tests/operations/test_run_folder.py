"""`scimc run` and its folder: used twice, interrupted, shared with the user's files, and on a poorer system."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import anndata
import numpy as np
import psutil
import pytest

from benchmarks.installation import SCIMC
from benchmarks.services import wait_for
from tests.support.files import read_matrix, write_study
from tests.support.servers import PLANTED, POOR_SYSTEM, Gate, has_ended
from tests.support.studies import grouped_study

QUICK = ["--no-verdict", "--out", "out"]


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def started(folder, *arguments, ignored=None, **variables):
    def set_signals():  # tests that run in the background ignore some, and would hand that on
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN if number is ignored else signal.SIG_DFL)

    environment = os.environ | {"PYTHONPATH": str(PLANTED), "PLANTED_GATES": str(folder), "SCIMC_WORKER_SLOTS": "2"}
    options = {"cwd": folder, "env": environment | variables, "text": True, "start_new_session": True}
    with subprocess.Popen(
        [SCIMC, *map(str, arguments)], stderr=subprocess.PIPE, preexec_fn=set_signals, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def inputs(labelled):
    return [labelled["matrix"], "--labels", labelled["labels"]]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, inputs):
    folder = tmp_path_factory.mktemp("finished")
    with started(folder, "run", *inputs, "--methods", "magic", "--write", "all", *QUICK) as process:
        assert process.wait(600) == 0, process.stderr.read()
    return folder / "out"


@pytest.fixture
def out(tmp_path, finished):
    return shutil.copytree(finished, tmp_path / "out")


@pytest.fixture
def other_data(tmp_path):
    """Under the same names."""
    (tmp_path / "other").mkdir()
    files = write_study(tmp_path / "other", grouped_study(n_genes=130))
    return [files["matrix"], "--labels", files["labels"]]


def as_the_first_release_left_it(out):
    for name in json.loads((out / "scimc-run.json").read_text())["files"]:
        if name.endswith((".gz", ".zip", "all.h5ad")):
            (out / name).unlink()
    (out / "scimc-run.json").unlink()


def test_every_download_can_be_written_and_no_working_file_is_left(finished):
    matrices = {f"imputed/{name}.{ending}" for name in ("raw", "magic") for ending in ("h5ad", "csv.gz", "mtx.zip")}
    others = {"all.h5ad", "preprocessed.csv.gz", "report.zip", "report.html", "scores.csv", "provenance.json"}
    assert {name for name in contents(finished) if not name.startswith("tables/")} == {
        *matrices,
        *others,
        "scimc-run.json",
    }
    layer = anndata.read_h5ad(finished / "all.h5ad").layers["magic"]
    assert np.array_equal(read_matrix(finished / "imputed/magic.csv.gz").to_numpy(np.float32).T, layer)


def test_the_same_command_again_changes_nothing_and_gives_the_same_answer(scimc, out, inputs):
    before = contents(out)
    printed = scimc("run", *inputs, "--methods", "magic", *QUICK)
    assert "already" in printed.stderr and "MAGIC" in printed.stdout
    assert contents(out) == before


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--seed", 1], "--seed differs"),
        (["--set", "magic.t=1"], "--set magic.t differs"),
        (["--labels", "out/scores.csv"], "labels differs"),
        (["--imputed", "out/imputed/magic.h5ad", "--overwrite"], "would overwrite the input"),
        (["--compare", "x,y", "--overwrite"], "no group called 'x'"),
    ],
)
def test_a_run_that_is_refused_costs_no_result(scimc, out, inputs, more, cause):
    before = contents(out)
    assert cause in scimc("run", *inputs, "--methods", "magic", *QUICK, *more, status=2).stderr
    assert contents(out) == before


@pytest.mark.parametrize("is_old", [False, True], ids=["with a record", "of the first release"])
def test_other_data_need_overwrite_which_replaces_ours_and_nothing_else(scimc, out, other_data, is_old):
    if is_old:
        as_the_first_release_left_it(out)
    users = {"notes.txt": b"a", "imputed/mine.h5ad": b"b", "tables/cells-magic-edited.csv": b"c"}
    for name, content in users.items():
        (out / name).write_bytes(content)
    before, command = contents(out), ["run", *other_data, "--methods", "raw", *QUICK]
    assert "other data" in scimc(*command, status=2).stderr
    assert contents(out) == before

    scimc(*command, "--overwrite")
    after = contents(out)
    assert users.items() <= after.items()
    assert not [name for name in after.keys() - users.keys() if "magic" in name or name.endswith((".gz", ".zip"))]
    assert anndata.read_h5ad(out / "imputed/raw.h5ad").n_vars == 130


def test_a_users_file_with_the_name_of_a_result_is_not_replaced_unasked(scimc, tmp_path, inputs):
    (tmp_path / "scores.csv").write_text("mine")
    assert "scores.csv" in scimc("run", *inputs, "--out", ".", status=2).stderr
    assert contents(tmp_path) == {"scores.csv": b"mine"}


def test_methods_are_added_to_the_first_releases_results_and_then_to_kept_work(scimc, out, inputs):
    as_the_first_release_left_it(out)
    scimc("run", *inputs, "--methods", "alra", "--keep-work", *QUICK)
    log = scimc("run", *inputs, "--methods", "knn-smoothing", *QUICK).stderr
    assert log.count("Imputing") == 1
    made = json.loads((out / "provenance.json").read_text())["methods"]
    assert set(made) == {path.stem for path in out.glob("imputed/*")} == {"raw", "magic", "alra", "knn-smoothing"}
    assert not (out / "scimc-work").exists()


def test_results_appear_as_they_finish_and_outlast_every_kind_of_stop(scimc, tmp_path, inputs):
    gate, out = Gate(tmp_path, "gated"), tmp_path / "out"
    command = ["run", *inputs, "--methods", "magic,gated", "--set", f"gated.gate={gate.number}", "--out", "out"]
    command += ["--set", "gated.passes_trial=true"]
    stops = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL]
    for arrival, stop in enumerate(stops, 1):
        with started(tmp_path, *command, "--overwrite") as process:
            gate.wait_for_arrival(arrival)
            wait_for((out / "imputed/magic.h5ad").exists, "the first result")
            if arrival == 1:
                assert (out / "verdict.json").exists(), "it comes before the results"
                wait_for(lambda: "magic" in (out / "scores.csv").read_text(), "its scores")
                assert "Another `scimc run`" in scimc(*command, status=2, PYTHONPATH=PLANTED).stderr
            offspring = psutil.Process(process.pid).children(recursive=True)
            # A terminal signals the whole group.
            (os.kill if stop is signal.SIGKILL else os.killpg)(process.pid, stop)
            assert process.wait(60) == -stop
            wait_for(lambda ours=offspring: all(map(has_ended, ours)), "its processes to end", 60)
            log = process.stderr.read()
        assert "Traceback" not in log
        assert ("the same command goes on" in log) == (stop is not signal.SIGKILL)
        assert ("Imputing (MAGIC)" in log) == (arrival == 1)
        assert anndata.read_h5ad(out / "imputed/magic.h5ad").n_obs == 60

    gate.open()
    assert "Imputing (MAGIC)" not in scimc(*command, PYTHONPATH=PLANTED, PLANTED_GATES=tmp_path).stderr
    verdict = json.loads((out / "verdict.json").read_text())
    assert sorted(verdict["ranking"]) == ["gated", "magic", "raw"]
    assert verdict["headline"] in str(anndata.read_h5ad(out / "imputed/magic.h5ad").uns["scimc"])
    assert not [path for path in out.rglob("*") if path.name.startswith(".") or path.name == "scimc-work"]


def test_a_slow_method_can_be_left_out_after_a_stop_and_nohup_is_honoured(scimc, tmp_path, inputs):
    gate = Gate(tmp_path, "gated")
    with started(
        tmp_path,
        "run",
        *inputs,
        "--methods",
        "gated",
        "--set",
        f"gated.gate={gate.number}",
        *QUICK,
        ignored=signal.SIGHUP,
    ) as process:
        gate.wait_for_arrival()
        wait_for((tmp_path / "out/imputed/raw.h5ad").exists, "the first result")
        process.send_signal(signal.SIGHUP)
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
    assert "Gated" not in scimc("run", *inputs, "--methods", "magic", *QUICK).stdout
    assert set(json.loads((tmp_path / "out/provenance.json").read_text())["methods"]) == {"raw", "magic"}


def test_an_impute_that_is_stopped_leaves_nothing(tmp_path, inputs):
    gate = Gate(tmp_path, "gated")
    command = ["impute", inputs[0], "--method", "gated", "--set", f"gated.gate={gate.number}", "-o", "out/o.csv"]
    with started(tmp_path, *command) as process:
        gate.wait_for_arrival()
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
    assert not list((tmp_path / "out").iterdir())


def test_an_inspect_that_is_stopped_leaves_nothing(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    rows = "".join(f"gene{number}{',1' * 2000}\n" for number in range(5000))
    (tmp_path / "slow.csv").write_text(f"{''.join(f',cell{number}' for number in range(2000))}\n{rows}")
    with started(tmp_path, "inspect", "slow.csv", "-o", "copy.csv.gz", TMPDIR=str(scratch)) as process:
        wait_for(lambda: any(scratch.glob("*scimc-*")), "the reading to start")
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
    assert not list(scratch.iterdir())


def test_the_commands_need_neither_linux_nor_links_nor_the_servers_packages(scimc, tmp_path):
    poor = {"PYTHONPATH": POOR_SYSTEM, "LACKING": "linux,links,server", "SCIMC_START_METHOD": "spawn"}
    scimc("methods", **poor)
    scimc("simulate", "--out", "sim", "--cells", 80, "--genes", 120, "--groups", 2, **poor)
    scimc("inspect", "sim/raw.csv.gz", **poor)
    scimc("impute", "sim/raw.csv.gz", "--method", "magic", "-o", "magic.h5ad", **poor)
    scimc("run", "sim/raw.csv.gz", "--clusters", 2, "--methods", "magic", *QUICK, **poor)
    assert np.array_equal(*(anndata.read_h5ad(tmp_path / name).X for name in ("magic.h5ad", "out/imputed/magic.h5ad")))
    for command in ("serve", "worker"):
        assert 'pip install ".[server]"' in scimc(command, status=2, **poor).stderr


def test_several_matrices_are_compared_as_one_study(scimc, tmp_path, labelled):
    counts = read_matrix(labelled["matrix"])
    counts.iloc[:, ::2].to_csv(tmp_path / "a.csv")
    counts.iloc[:, 1::2].to_csv(tmp_path / "b.csv")
    scimc("run", "a.csv", "b.csv", "--methods", "raw", "--clusters", 3, *QUICK)
    assert anndata.read_h5ad(tmp_path / "out/imputed/raw.h5ad").n_obs == 60
    assert "other data" in scimc("run", "a.csv", "--methods", "raw", "--clusters", 3, *QUICK, status=2).stderr


def test_after_a_failure_that_may_pass_only_that_is_tried_again(scimc, tmp_path, inputs):
    gate = Gate(tmp_path, "gated")
    gate.open()
    command = [
        "run",
        *inputs,
        "--methods",
        "magic,gated",
        *(f"--set={text}" for text in gate.fields("megabytes=900")["set"]),
    ]
    planted = {"PYTHONPATH": PLANTED, "PLANTED_GATES": tmp_path}
    assert "tries again" in scimc(*command, *QUICK, SCIMC_WORKER_MEMORY_BYTES="1GB", **planted).stderr
    assert scimc(*command, *QUICK, "--overwrite", **planted).stderr.count("Imputing") == 1
    assert (tmp_path / "out/imputed/gated.h5ad").exists()
    assert not (tmp_path / "out/scimc-work").exists()
