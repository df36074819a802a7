"""The verdict comes first, whole results are made where they are wanted, and a job without room is not started."""

from dataclasses import replace
from functools import cache, partial

import anndata
import numpy as np
import pandas as pd
import pytest

import scimc
from scimc.analysis.sample import of_cells
from scimc.analysis.verdict.decide import decide
from scimc.app.commands.run.work import _LocalStore
from scimc.arrays import no_progress
from scimc.calls.request import request_for
from scimc.calls.session import dataset_of
from scimc.comparison.options import JobOptions, ResultChoice
from scimc.comparison.outcomes import Sample
from scimc.comparison.packing import rounded
from scimc.comparison.plan import READ
from scimc.comparison.spec import Kind
from scimc.data.blocks import BlockMatrix
from scimc.jobs.settings import load_settings
from scimc.jobs.step_files import keep_in, load_outcome, save_outcome
from scimc.jobs.store import Store
from scimc.jobs.tables import Cause, Job, Queue, State, Status
from scimc.worker import lifecycle, schedule
from scimc.worker.cancelling import cancel_job
from scimc.worker.claims import Room, claim_step, finish
from scimc.worker.endings import Ending, Report
from scimc.worker.room import NoRoom
from scimc.worker.schedule import advance
from tests.support.files import read_matrix, write_study
from tests.support.planted import Judged, planted_study

GB = 10**9


class Jobs:
    """Jobs on data of any size, of which only the summary exists. Steps end when they are told to."""

    def __init__(self, folder, summary, free_bytes, store=Store, **settings):
        self.store, self.summary = store(load_settings(data_dir=folder, **settings)), summary
        self.store.free_bytes = lambda: free_bytes
        (folder / "read").mkdir()

    def start(self, cells, *, read=True, genes=None, **options):
        shape = {"cells": cells, "genes": 20_000, "nonzeros": 1000 * cells, "chosen_genes": genes}
        reading = self.store.settings.data_dir / "read"
        (reading / "summary.json").unlink(missing_ok=True)
        (reading / "summary.json").write_text(self.summary.model_copy(update=shape).model_dump_json())
        spec, staged = JobOptions(**options).to_spec({}, []), lifecycle.new_job_dir(self.store)
        submitter = lifecycle.Submitter("", "")
        job = lifecycle.create_job(self.store, spec, staged, submitter, already_read=reading if read else None)
        return job if read else self.finish(job, Kind.READ, (reading / "summary.json").read_text(), "summary.json")

    def finish(self, job, kind, record="", name="outcome.json"):
        with self.store.database.write() as session:
            job = session.get_one(Job, job.id)
            for step in (step for step in job.steps if step.kind is kind):
                step.state, step.attempt, step.result_attempt = State.SUCCEEDED, 1, 1
                self.store.step_dir(job, step).mkdir()
                (self.store.step_dir(job, step) / name).write_text(record)
            advance(self.store, session, job)
            return job

    def now(self, job):
        with self.store.database.read() as session:
            return session.get_one(Job, job.id)


def queued(job):
    steps = sorted((step for step in job.steps if step.state is State.QUEUED), key=lambda step: step.priority)
    return [f"{step.kind} {step.subject}".strip() for step in steps]


@cache
def advising(*methods):
    verdict = Judged(planted_study(), ["zeros"]).verdict("zeros")
    advice = [
        item.model_copy(update={"method": name}) for item, name in zip(verdict.advice, (*methods, "raw"), strict=False)
    ]
    return verdict.model_copy(
        update={"ranking": ["alra", "zinb-factor", "raw", "magic"], "advice": advice}
    ).model_dump_json()


@pytest.fixture
def summary(labelled):
    with dataset_of(request_for(labelled["matrix"], {"labels": labelled["labels"]})) as dataset:
        return dataset.summary


@pytest.mark.parametrize(
    ("cells", "then"),
    [
        (2500, ["impute raw", "impute alra", "impute zinb-factor", "impute magic"]),
        (100_000, ["sample", "impute alra"]),
    ],
)
def test_nothing_is_imputed_before_the_verdict_and_then_by_rank(tmp_path, summary, cells, then):
    jobs = Jobs(tmp_path, summary, 65 * GB)
    job = jobs.start(cells, read=False, methods=["magic,zinb-factor,alra"])
    assert queued(job) == ["hide"]
    job = jobs.finish(job, Kind.HIDE)
    assert queued(job)[0] == "trial zinb-factor" and {name.split()[0] for name in queued(job)} == {"trial"}
    assert queued(jobs.finish(job, Kind.TRIAL)) == ["verdict"]
    assert queued(jobs.finish(job, Kind.VERDICT, advising("alra"))) == then


def test_a_second_advised_result_is_left_out_if_only_one_fits(tmp_path, summary):
    jobs = Jobs(tmp_path, summary, 65 * GB)
    job = jobs.finish(jobs.finish(jobs.start(500_000), Kind.HIDE), Kind.TRIAL)
    job = jobs.finish(job, Kind.VERDICT, advising("zinb-factor", "alra"))
    assert queued(job) == ["sample", "impute alra"]
    assert [(step.subject, step.cause) for step in job.steps if step.error] == [("zinb-factor", Cause.DISK)]


@cache
def two_that_help():
    """A trial's marks, and a verdict by which ALRA is advised and zinb-factor comes next."""
    judged = Judged(planted_study(dropouts=True), ["groups"])
    marks = {"raw": judged.assessments["raw"]} | dict.fromkeys(["zinb-factor", "alra"], judged.assessments["groups"])
    verdict = decide(judged.trial.diagnosis, marks, {name: name for name in marks}, {})
    return marks["raw"].model_dump_json(), verdict.model_dump_json()


@pytest.mark.parametrize("store", [Store, partial(_LocalStore, sources={})], ids=["server", "command"])
@pytest.mark.parametrize(("cause", "advised"), [(Cause.FAULT, "zinb-factor"), (Cause.DISK, "alra")])
def test_a_failed_advised_result_gives_way_unless_the_disk_is_full(tmp_path, summary, store, cause, advised):
    jobs, (marks, verdict) = Jobs(tmp_path, summary, 65 * GB, store), two_that_help()
    job = jobs.finish(jobs.start(100_000, methods=["zinb-factor,alra"]), Kind.HIDE)
    job = jobs.finish(jobs.finish(job, Kind.TRIAL, marks), Kind.VERDICT, verdict)
    assert queued(job) == ["sample", "impute alra"]
    with jobs.store.database.write() as session:
        job = session.get_one(Job, job.id)
        job.steps_by_key[Kind.IMPUTE, "alra"].become(State.FAILED, "It failed.", cause)
        advance(jobs.store, session, job)
    assert jobs.store.outputs(job).verdict.recommended == advised
    assert queued(job) == ["sample", *["impute zinb-factor"] * (advised == "zinb-factor")]


def test_advised_results_that_fit_no_workers_memory_are_passed_over_at_once(tmp_path, summary, monkeypatch):
    jobs, (marks, verdict) = Jobs(tmp_path, summary, 65 * GB), two_that_help()
    job = jobs.start(100_000, methods=["zinb-factor,alra"], verdict_only=True, results=["advised"])
    job = jobs.finish(jobs.finish(job, Kind.HIDE), Kind.TRIAL, marks)
    monkeypatch.setattr(schedule, "live_memory", lambda session: {Queue.CPU: 1000})
    job = jobs.finish(job, Kind.VERDICT, verdict)
    assert [step.subject for step in job.steps if step.cause is Cause.MEMORY] == ["alra", "zinb-factor"]
    headline = jobs.store.outputs(job).verdict.headline
    assert headline == "Do not impute: alra and zinb-factor would help, but gave no result on the whole data."
    assert job.ended_as


def test_a_job_that_cannot_fit_is_refused_before_it_starts(tmp_path, summary):
    jobs = Jobs(tmp_path, summary, 65 * GB)
    with pytest.raises(NoRoom, match=r"200\.\d GB, and 200.0 GB are left of your storage limit"):
        jobs.start(500_000, results=["all"])
    first = jobs.start(500_000)
    assert 41 * GB < first.reserved_bytes < 42 * GB
    with pytest.raises(NoRoom, match=r"only 23\.\d GB are free.*the verdict only, or a list of genes"):
        jobs.start(500_000)
    assert jobs.start(500_000, genes=100, results=["all"]).reserved_bytes < 4 * GB
    assert jobs.start(500_000, verdict_only=True).reserved_bytes < GB / 5

    late = jobs.start(500_000, read=False)
    assert (late.ended_as, [step.key for step in late.steps if step.attempt]) == (Status.FAILED, [READ])
    assert "are free" in late.error and [step.cause for step in late.steps if step.error] == [Cause.DISK]
    cancel_job(jobs.store, first.id)
    lifecycle.resume_job(jobs.store, late.id, lambda *_: None)
    assert queued(jobs.now(late)) == ["hide"]


@pytest.mark.parametrize("asked", ["magic", "advised", "all"])
def test_cancelling_a_further_result_leaves_the_job_as_it_was(tmp_path, summary, asked):
    jobs = Jobs(tmp_path, summary, 65 * GB)
    job = jobs.start(100_000, methods=["magic,zinb-factor,alra"], verdict_only=True)
    finished = jobs.finish(jobs.finish(jobs.finish(job, Kind.HIDE), Kind.TRIAL), Kind.VERDICT, advising("alra"))

    def ask_and_claim():
        lifecycle.ask_for_results(jobs.store, job.id, ResultChoice(results=[asked]), lambda *_: None)
        return claim_step(jobs.store, {Queue.CPU: Room(*[1000 * GB] * 3)}, quick_only=False)

    withdrawn = ask_and_claim()
    cancel_job(jobs.store, job.id)
    after = jobs.now(job)
    assert (after.status, after.spec, after.is_resumable) == (Status.SUCCEEDED, finished.spec, False)
    assert [step.key for step in after.steps] == [step.key for step in finished.steps]

    assert ask_and_claim().step.key == withdrawn.step.key
    assert not finish(jobs.store, withdrawn, Report(Ending.SUCCEEDED), 1, 0), "its files are not the new step's"
    assert jobs.now(job).steps_by_key[withdrawn.step.key].state is State.RUNNING


def test_a_job_is_cancelled_while_it_lacks_a_result_of_its_own(tmp_path, summary):
    jobs = Jobs(tmp_path, summary, 65 * GB)
    job = jobs.start(100_000, methods=["magic,zinb-factor,alra"], verdict_only=True, results=["advised"])
    lifecycle.ask_for_results(jobs.store, job.id, ResultChoice(results=["all"]), lambda *_: None)
    jobs.finish(jobs.finish(jobs.finish(job, Kind.HIDE), Kind.TRIAL), Kind.VERDICT, advising("alra"))
    cancel_job(jobs.store, job.id)
    assert jobs.now(job).status is Status.CANCELLED


def test_a_preview_and_its_job_are_charged_once(tmp_path, summary):
    store, submitter = Jobs(tmp_path, summary, GB).store, lifecycle.Submitter("", "")

    def charged():
        with store.database.read() as session:
            return store.settings.max_stored_bytes - store.storage_left(session, "")

    spec = JobOptions(methods=["raw"]).to_spec({}, [])
    ((staged := lifecycle.new_job_dir(store)) / "uploads" / "matrix").write_bytes(bytes(10**6))
    preview = lifecycle.create_job(store, spec.model_copy(update={"methods": {}}), staged, submitter)
    assert charged() == 10**6
    ((staged := lifecycle.new_job_dir(store)) / "uploads" / "matrix").hardlink_to(
        store.job_dir(preview) / "uploads" / "matrix"
    )
    job = lifecycle.create_job(store, spec, staged, submitter)
    assert charged() == 10**6
    lifecycle.delete_job(store, job.id)
    assert charged() == 10**6


def test_a_result_on_the_sample_is_stored_in_half_the_room(tmp_path):
    values = np.float32([[0, -0.0, 1e-12, 3, 2047, 1e12], *np.geomspace(1e-8, 1e9, 600).reshape(-1, 6)])
    stored = keep_in(tmp_path, Kind.IMPUTE_SAMPLE)(BlockMatrix.of(values), no_progress).dense()
    assert stored[0].tolist() == pytest.approx([0, 0, 0, 3, 2047, 8e9], rel=5e-4, abs=0) and stored[0, 4] == 2047
    assert np.allclose(stored[1:], values[1:], rtol=5e-4, atol=0) and np.array_equal(stored, rounded(values))
    assert (tmp_path / "matrix.npy").stat().st_size < 0.6 * values.nbytes


def test_a_sample_is_stored_with_its_cells_of_the_dense_inputs(tmp_path):
    study, cells = planted_study(), np.arange(3, 240, 7)
    study = replace(study, imputed={"double": study.truth.map(lambda block: 2 * block)})
    save_outcome(Kind.SAMPLE, Sample(cells, of_cells(study, cells)), tmp_path)
    sample, truth = load_outcome(Kind.SAMPLE, tmp_path, lambda: study).study, study.truth.dense()[cells]
    assert np.array_equal(sample.truth.dense(), truth) and np.array_equal(sample.imputed["double"].dense(), 2 * truth)
    assert (sample.counts != study.counts[cells]).nnz == 0 and list(sample.labels) == list(study.labels[cells])


def test_a_job_with_many_cells_is_scored_and_drawn_on_a_sample(server, tmp_path):
    study = planted_study(sizes=(2600, 2500), n_genes=25)
    files = write_study(tmp_path, study)
    job_id = server.submit({"matrix": files["matrix"]}, methods="alra", clusters=2, results="raw", no_verdict="true")
    job, api = server.wait(job_id), f"/api/jobs/{job_id}"
    assert {step["status"] for step in job["steps"]} == {"succeeded"} and job["results"] == ["raw"]
    assert "sample of 5,000 of the 5,100 cells" in server.client.get(f"/jobs/{job_id}").text
    assert len(server.client.get(f"{api}/tables/cells.csv", params={"matrix": "alra"}).text.splitlines()) == 5001
    assert server.client.get(f"{api}/figures/gene", params={"gene": study.genes[3]}).json()["data"]

    server.client.post(f"{api}/results", data={"results": "alra"}).raise_for_status()
    server.wait(job_id)
    result = read_matrix(server.client.get(f"{api}/imputed/alra.csv.gz").content)
    assert np.array_equal(
        result.to_numpy(np.float32), scimc.impute(read_matrix(files["matrix"]), "alra", progress=False)
    )
    server.client.delete(api)


def test_a_job_stops_after_its_verdict_and_later_makes_the_same_result(server, finished_job, labelled, tmp_path):
    (genes := tmp_path / "genes.txt").write_text("gene117\nGENE3\nnosuch\n")
    job_id = server.submit(labelled | {"genes": genes}, methods="magic", verdict_only="true", email="only@example.org")
    job, api = server.wait(job_id), f"/api/jobs/{job_id}"
    assert {step["kind"] for step in job["steps"]} == {"read", "hide", "trial", "verdict", "mail"}
    assert '1 name matched no gene: "nosuch"' in " ".join(job["summary"]["notes"])
    verdict = server.client.get(f"{api}/verdict").json()
    assert verdict["scores"] == server.client.get(f"/api/jobs/{finished_job}/verdict").json()["scores"]
    mail = server.mailbox.wait_for("only@example.org")
    assert "verdict is ready" in mail["Subject"] and "made when you ask" in " ".join(mail.get_content().split())
    assert "Make this result" in server.client.get(f"/jobs/{job_id}").text
    assert "van Dijk" in server.client.get(f"{api}/report.html").text
    assert "on request" in server.client.get(f"{api}/imputed/magic.h5ad").json()["detail"]
    assert "not among" in server.client.post(f"{api}/results", data={"results": "alra"}).json()["detail"]

    whole = read_matrix(server.client.get(f"/api/jobs/{finished_job}/imputed/magic.csv.gz").content)
    wanted, adata = whole.loc[["gene3", "gene117"]], anndata.AnnData(whole.T * 0)
    result = scimc.Client(server.url).result(job_id, progress=False)
    assert result.methods == []
    result.add_layers(adata, "magic")
    pd.testing.assert_frame_equal(adata.obsm["magic"], wanted.T.astype(np.float32), check_names=False)
    pd.testing.assert_frame_equal(read_matrix(server.client.get(f"{api}/imputed/magic.csv.gz").content), wanted)
    assert server.job(job_id)["results"] == result.methods == ["magic"] and result.scores.empty

    result.make_results()
    assert set(result.scores.method) == {"raw", "magic"}
    assert {step["attempts"] for step in server.job(job_id)["steps"] if step["kind"] != "mail"} == {1}
    assert server.client.post(f"{api}/results").status_code == 422
