import io
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import scimc
from benchmarks.services import wait_for
from tests.support.experiments import finished_experiment
from tests.support.servers import installed

FIRST, REVERSED = ("treated", "control"), ("control", "treated")


class Job:
    def __init__(self, server, job_id):
        self.server, self.id = server, job_id

    def get(self, path, **query):
        return self.server.client.get(f"/api/jobs/{self.id}/{path}", params=query).raise_for_status()

    def post(self, path, **fields):
        return self.server.client.post(f"/api/jobs/{self.id}/{path}", data=fields)

    def finish(self, path, **fields):
        assert self.post(path, **fields).status_code == 202
        assert self.server.wait(self.id)["status"] == "succeeded"

    def table(self, table_id, matrix="raw"):
        return pd.read_csv(io.StringIO(self.get(f"tables/{table_id}.csv", matrix=matrix).text))

    def changes(self, matrix="raw"):
        table = self.table("pseudobulk", matrix)
        pair = table["against"][0], table["condition"][0]
        return pair, table.set_index(["cell_type", "gene"])["log2_fold_change"].sort_index()

    def attempts(self):
        return [(step["kind"], step["attempts"]) for step in self.server.job(self.id)["steps"]]


@pytest.fixture
def job(server, tmp_path):
    return Job(server, finished_experiment(server, tmp_path, compare_conditions=",".join(FIRST), compare="type0,type1"))


def test_other_pairs_are_compared_without_imputing_again(job):
    (pair, first), (_, imputed), steps = job.changes(), job.changes("magic"), job.attempts()
    assert pair == FIRST

    job.finish("compare", compare_conditions=",".join(REVERSED), compare="type0,type1")
    assert job.attempts() == [*steps, ("compare", 1)]
    for matrix, before in (("raw", first), ("magic", imputed)):
        pair, changes = job.changes(matrix)
        assert pair == REVERSED
        assert changes.to_numpy() == pytest.approx(-before.to_numpy(), abs=0.02)

    scores = job.get("scores").json()
    job.finish("compare", compare="type2,type0")
    assert job.attempts() == [*steps, ("compare", 1), ("compare", 1)]
    assert job.table("differential", "magic").loc[0, ["against", "group"]].tolist() == ["type2", "type0"]
    rescored = job.get("scores").json()
    assert len(rescored) == len(scores)
    assert {score["analysis"] for score in rescored if score not in scores} == {"differential"}

    provenance = job.get("provenance").json()
    assert (provenance["compare"], provenance["compare_conditions"]) == (["type2", "type0"], list(REVERSED))
    report = zipfile.ZipFile(io.BytesIO(job.get("report.zip").content))
    assert report.read("tables/pseudobulk-raw.csv").decode() == job.get("tables/pseudobulk.csv").text
    assert "treated against control" in report.read("report.html").decode()

    job.finish("methods", methods="alra")
    assert job.changes("alra")[1].corr(job.changes()[1]) > 0.5


def test_the_results_outlast_mistakes_and_a_cancel(job, server):
    _, first = job.changes()
    for fields, message in [
        ({}, "Name two groups"),
        ({"compare_conditions": "control"}, "two different conditions"),
        ({"compare_conditions": "control,type0"}, 'no condition called "type0"'),
        ({"compare_conditions": "control,treated", "compare": "type0,control"}, "no group called"),
    ]:
        refused = job.post("compare", **fields)
        assert refused.status_code == 422
        assert message in refused.json()["detail"]
    assert server.job(job.id)["status"] == "succeeded"

    result = scimc.Client(server.url).result(job.id, progress=False)
    gate = server.gate()  # holds up the scoring, which a comparison waits for
    job.post("methods", **{name: gate.fields()[name] for name in ("methods", "set")}).raise_for_status()
    gate.wait_for_arrival()
    with ThreadPoolExecutor() as threads:
        comparing = threads.submit(result.recompare, compare_conditions=REVERSED)
        wait_for(lambda: ("compare", 0) in job.attempts(), "the request")
        assert job.post("cancel").json()["status"] == "cancelled"
    assert "still of the earlier one. It was cancelled." in str(comparing.exception())
    pair, changes = job.changes()
    assert pair == FIRST
    assert changes.equals(first)
    assert "was cancelled" in server.client.get(f"/jobs/{job.id}").text

    job.finish("compare", compare_conditions=",".join(REVERSED))
    assert job.changes("magic")[0] == REVERSED


def test_cancelling_another_pair_leaves_a_finished_job_finished(tmp_path, labelled):
    with installed(tmp_path) as site:
        site.serve("--no-worker")
        worker, job = site.start_worker(), Job(site, site.submit(labelled, methods="raw"))
        site.wait(job.id)
        worker.terminate()
        worker.wait()
        assert job.post("compare", compare="group2,group0").json()["status"] == "running"
        assert job.post("cancel").json()["status"] == "succeeded"
        assert "was cancelled" in site.client.get(f"/jobs/{job.id}").text
