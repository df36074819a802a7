"""Installed outside the checkout, the package is whole and cannot be shadowed by a user's files."""

import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

from benchmarks.installation import Installation
from tests.support.needs import program

CHECKOUT = Path(__file__).parents[2]
SOURCES = ("app", "worker", "methods", "scimc", "templates", "static", "migrations", "docs")
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation"]


def wheel_of(source, folder):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, source], check=True)
    return next(folder.glob("scimc-*.whl"))


def checksums(wheel):
    return {member.filename: member.CRC for member in zipfile.ZipFile(wheel).infolist()}


def git_url_of_the_sources(folder):
    program("git")
    for name in SOURCES:
        shutil.copytree(CHECKOUT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, folder)
    for command in ("init -q", "add .", "-c user.name=test -c user.email=test@example.org commit -qm sources"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)
    return f"git+{folder.as_uri()}"


def environment_with(wheel, folder):
    """It borrows the dependencies of this one. A folder named in a .pth file does not bring the checkout along."""
    venv.create(folder, symlinks=True)
    python = folder / "bin" / "python"
    subprocess.run([*PIP, "--python", python, "install", "--no-deps", wheel], check=True)
    (next(folder.glob("lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin" / "scimc"


def test_a_wheel_and_a_git_url_give_the_same_package_which_serves_and_runs_a_job(tmp_path, labelled):
    from_checkout = wheel_of(CHECKOUT, tmp_path / "from-checkout")
    from_git = wheel_of(git_url_of_the_sources(tmp_path / "repository"), tmp_path / "from-git")
    assert checksums(from_checkout) == checksums(from_git)

    command = environment_with(from_git, tmp_path / "environment")
    (home := tmp_path / "home").mkdir()
    for decoy in (*SOURCES, "celery", "numpy"):
        (home / f"{decoy}.py").write_text("raise SystemExit('a decoy was imported')")
    with Installation(home, command=command, threads=1) as installed:
        installed.serve()
        for page in ("/", "/methods", "/guide", "/guide/api", "/docs", "/static/any/plotly.min.js"):
            assert installed.answers(page), page
        job = installed.wait(installed.submit(labelled, methods="magic", no_verdict="true"))
        assert {step["status"] for step in job["steps"]} == {"succeeded"}
