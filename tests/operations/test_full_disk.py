"""The data folder's disk has not a byte left."""

import errno
import shutil
import subprocess
from contextlib import contextmanager

import anndata
import psutil
import pytest

from benchmarks.services import wait_for
from scimc.comparison.spec import JobSpec
from scimc.jobs.settings import Settings
from scimc.jobs.store import Store
from scimc.jobs.tables import Job
from scimc.worker import lifecycle
from tests.support.needs import program
from tests.support.servers import installed


@contextmanager
def small_disk(folder):
    folder.mkdir()
    mounting = subprocess.run([program("mount"), "-t", "tmpfs", "-o", "size=48m", "tmpfs", folder], capture_output=True)
    if mounting.returncode:
        pytest.skip("this user may not mount a tmpfs")
    try:
        yield
    finally:
        subprocess.run([program("umount"), "--lazy", folder], check=True)


def fill(folder):
    with (folder / "filler").open("ab", buffering=0) as filler, pytest.raises(OSError) as full:
        while True:
            filler.write(bytes(2**16))
    assert full.value.errno == errno.ENOSPC


def test_steps_end_and_jobs_can_be_cancelled_and_deleted(tmp_path, labelled):
    with small_disk(tmp_path / "data"), installed(tmp_path) as site:
        site.serve()
        failing, waiting, small = site.gate(), site.gate(), site.submit(labelled, path="/api/previews")
        jobs = [site.submit(labelled, **gate.fields()) for gate in (failing, waiting)]
        for gate in (failing, waiting):
            gate.wait_for_arrival()
        site.wait(small)
        site.client.delete(f"/api/jobs/{small}").raise_for_status()  # which empties the database's log

        fill(site.data_dir)
        assert site.client.post(f"/api/jobs/{jobs[1]}/cancel").json()["status"] == "cancelled"
        # Stopping that step frees room, which the other must not get.
        wait_for(lambda: not psutil.pid_exists(waiting.arrivals()[0]), "the cancelled step to stop")
        fill(site.data_dir)

        def error_on_a_disk_kept_full():
            fill(site.data_dir)
            failing.open()
            return site.step(jobs[0], "impute", "gated")["error"]

        assert "disk is full" in wait_for(error_on_a_disk_kept_full, "the step to fail")
        assert site.wait(jobs[0])["status"] == "failed"

        site.stop()
        fill(site.data_dir)
        site.serve("--no-worker")
        for job_id in jobs:
            fill(site.data_dir)
            assert site.client.delete(f"/api/jobs/{job_id}").status_code == 204
            assert site.client.get(f"/api/jobs/{job_id}").status_code == 404
            assert shutil.disk_usage(site.data_dir).free > 0
        assert not site.kept()


def test_results_can_be_downloaded(tmp_path, labelled):
    with small_disk(tmp_path / "data"), installed(tmp_path) as site:
        site.serve()
        job_id = site.submit(labelled, methods="magic", no_verdict="true")
        site.wait(job_id)
        fill(site.data_dir)
        for name in ("imputed/magic.h5ad", "all.h5ad"):
            (tmp_path / "got.h5ad").write_bytes(site.client.get(f"/api/jobs/{job_id}/{name}").content)
            assert anndata.read_h5ad(tmp_path / "got.h5ad").shape == (60, 120)


def stored_job(store):
    staged = lifecycle.new_job_dir(store)
    (staged / "uploads" / "matrix").write_bytes(bytes(2**20))
    return lifecycle.create_job(store, JobSpec(files={"matrix": "counts.csv"}), staged, lifecycle.Submitter("", ""))


def test_deleting_frees_room_even_when_the_reserve_is_spent(tmp_path):
    with small_disk(tmp_path / "data"):
        store = Store(Settings(data_dir=tmp_path / "data"))
        job = stored_job(store)
        store.database.forget_deleted_rows()
        fill(tmp_path / "data")
        lifecycle.delete_job(store, job.id)
        with store.database.read() as session:
            assert session.get(Job, job.id) is None
        assert store.free_bytes() >= 2**19
        store.database.engine.dispose()


def test_a_deletion_that_a_crash_cut_short_is_finished(tmp_path, monkeypatch):
    store = Store(Settings(data_dir=tmp_path / "data"))
    job = stored_job(store)
    monkeypatch.setattr(lifecycle, "finish_deletion", lambda *_: None)
    lifecycle.delete_job(store, job.id)
    store.database.engine.dispose()
    with installed(tmp_path, lease_seconds=1) as site:
        site.serve("--no-worker")
        wait_for(lambda: not site.kept(), "the files to go")
        assert "no such job" in site.client.get(f"/api/jobs/{job.id}").json()["detail"]
