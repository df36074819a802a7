"""What users have stored opens, whole: after an upgrade, and after a backup and restore."""

import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from scimc.errors import Refusal
from scimc.jobs.settings import Settings
from scimc.jobs.store import FORMAT_VERSION, Store
from scimc.jobs.tables import Base
from tests.support.files import read_matrix
from tests.support.needs import program
from tests.support.servers import BACKENDS, installed

# Never rewrite one of these: each was written by a release, and stands for its users' data.
ARCHIVES = sorted((Path(__file__).parent / "data-folders").glob("*.tar.xz"))


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_migrations_give_the_tables_that_the_models_describe(tmp_path, backend):
    with installed(tmp_path, backend) as site:
        store = Store(Settings(data_dir=site.data_dir, database_url=site.environment.get("SCIMC_DATABASE_URL")))
        with store.database.engine.connect() as connection:
            assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
        store.database.engine.dispose()


def test_a_folder_of_a_later_format_is_refused_and_left_alone(tmp_path):
    (tmp_path / "format.json").write_text(json.dumps({"format": FORMAT_VERSION + 1, "salt": "x"}))
    with pytest.raises(Refusal, match="newer scIMC"):
        Store(Settings(data_dir=tmp_path))
    assert not (tmp_path / "scimc.sqlite").exists()


def test_each_format_has_a_kept_folder():
    assert [archive.name for archive in ARCHIVES] == [f"format-{n}.tar.xz" for n in range(1, FORMAT_VERSION + 1)]


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: archive.name)
def test_a_kept_data_folder_opens_whole_and_takes_more_methods(tmp_path, archive):
    with tarfile.open(archive) as kept:
        kept.extractall(tmp_path, filter="data")
    then = json.loads((tmp_path / "answers.json").read_text())
    api = f"/api/jobs/{then['id']}"
    with installed(tmp_path) as site:
        site.serve()
        assert [job["id"] for job in site.client.get("/api/jobs", headers=then["headers"]).json()] == [then["id"]]
        assert site.client.get(f"{api}/scores").json() == then["scores"]
        assert site.client.get(f"{api}/verdict").json()["headline"] == then["headline"]
        assert read_matrix(site.client.get(f"{api}/imputed/magic.csv.gz").content).to_numpy().tolist() == then["magic"]
        for figure in then["figures"]:
            assert site.client.get(f"{api}/figures/{figure}").json()["data"], figure
        for path in (f"/jobs/{then['id']}", f"{api}/report.zip", f"{api}/all.h5ad"):
            assert site.answers(path), path

        site.client.post(f"{api}/methods", data={"methods": "alra"}).raise_for_status()
        assert {step["status"] for step in site.wait(then["id"])["steps"]} == {"succeeded"}
        assert "alra" in site.client.get(f"{api}/verdict").json()["ranking"]


def test_a_backup_of_a_running_server_is_restored_elsewhere(each_server, labelled, tmp_path):
    """As docs/deployment.md does it: the database first, then the files."""
    job_id = each_server.submit(labelled, methods="raw", no_verdict="true")
    each_server.wait(job_id)
    (data := tmp_path / "data").mkdir()
    settings = {}
    if each_server.postgres:
        source, settings["database_url"] = (
            each_server.environment["SCIMC_DATABASE_URL"],
            each_server.postgres.new_database(),
        )
        dump = subprocess.run([program("pg_dump"), "--format=custom", source], capture_output=True, check=True).stdout
        subprocess.run([program("pg_restore"), "--dbname", settings["database_url"]], input=dump, check=True)
    else:
        copy = f".backup '{data / 'scimc.sqlite'}'"
        subprocess.run([program("sqlite3"), each_server.data_dir / "scimc.sqlite", copy], check=True)
    shutil.copy(each_server.data_dir / "format.json", data)
    shutil.copytree(each_server.data_dir / "jobs", data / "jobs")

    with installed(tmp_path, **settings) as restored:
        restored.serve("--no-worker")
        for path in ("scores", "imputed/raw.csv.gz"):
            here, there = (site.client.get(f"/api/jobs/{job_id}/{path}") for site in (restored, each_server))
            assert here.raise_for_status().content == there.content
