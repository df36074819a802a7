"""Requests generated from our own OpenAPI description meet no server error and no undocumented answer."""

import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

from tests.support.servers import installed

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_schemathesis_finds_nothing(server, finished_job, tmp_path):
    """On a copy of a finished job, in a server without a worker, so that what is submitted never runs."""
    shutil.copytree(server.data_dir / "jobs", tmp_path / "data" / "jobs")
    sqlite3.connect(server.data_dir / "scimc.sqlite").backup(sqlite3.connect(tmp_path / "data" / "scimc.sqlite"))
    (tmp_path / "schemathesis.toml").write_text(
        f'[parameters]\n"path.job_id" = "{finished_job}"\n'
        '[[operations]]\ninclude-method = "DELETE"\nparameters = { "path.job_id" = "another" }\n'
        '[[operations]]\ninclude-path-regex = "report|readyz"\nenabled = false\n'
    )
    with installed(tmp_path, max_queued_jobs=10_000) as copy:
        copy.serve("--no-worker")
        examples = os.environ.get("SCIMC_FUZZ_EXAMPLES", "5")
        options = ["--checks", CHECKS, "--phases", "fuzzing", "--max-examples", examples, "--seed", "0", "--no-color"]
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{copy.url}/openapi.json", *options]
        environment = os.environ | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr
    assert "POST /jobs/{job_id}/methods" in copy.log_file.read_text().replace("method=", "").replace("route=", "")
