"""The compose file's commands and settings, run by hand, behind nginx under a sub-path."""

import json
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import yaml
from playwright.sync_api import expect

from benchmarks.services import free_port, is_listening, wait_for
from scimc.jobs.settings import Settings
from tests.support.browser import choose_methods, drawn
from tests.support.needs import program
from tests.support.servers import installed

CHECKOUT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((CHECKOUT / "docker-compose.yml").read_text())["services"]


def test_the_compose_file_has_no_secret_of_its_own_and_opens_no_port_to_the_network():
    assert set(SERVICES) == {"web", "cpu-worker", "gpu-worker", "postgres", "redis", "mail"}
    assert SERVICES["postgres"]["environment"]["POSTGRES_PASSWORD"].startswith("${POSTGRES_PASSWORD:?")
    assert all(port.startswith("127.0.0.1:") for service in SERVICES.values() for port in service.get("ports", []))
    assert set(SERVICES["web"]["environment"]) <= {f"SCIMC_{name.upper()}" for name in Settings.model_fields}


@contextmanager
def nginx(folder, port, upstream):
    """With the manual's own configuration."""
    location = re.search(r"```nginx\n(.*?)```", (CHECKOUT / "docs" / "deployment.md").read_text(), re.DOTALL)[1]
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}} http {{ {temporary}"
        f"server {{ listen 127.0.0.1:{port}; {location.replace('http://127.0.0.1:8000', upstream)} }} }}"
    )
    with subprocess.Popen([program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"]) as proxy:
        try:
            wait_for(lambda: is_listening(port), "nginx")
            yield
        finally:
            proxy.terminate()


def test_the_services_run_a_job_behind_a_proxy_under_a_sub_path(tmp_path, page, labelled):
    port = free_port()
    public_url = f"http://127.0.0.1:{port}/scimc"
    settings = {"public_url": public_url, "trusted_proxies": "127.0.0.1", "log_format": "json"}
    with installed(tmp_path, "postgres", **settings) as site, nginx(tmp_path, port, site.url):
        site.serve(*(word.replace("0.0.0.0", "127.0.0.1") for word in SERVICES["web"]["command"][1:]))
        site.start_worker(*SERVICES["cpu-worker"]["command"][1:])
        page.goto(f"{public_url}/")
        page.set_input_files("[name=matrix]", labelled["matrix"])
        choose_methods(page)
        page.get_by_role("button", name="Start the job").click()
        expect(page.locator("h1 .badge")).to_have_text("succeeded")
        drawn(page, "umap")

        assert page.locator("#copy-link").get_attribute("data-url") == page.url
        links = page.locator("a[href^='/']").evaluate_all("links => links.map(link => link.href)")
        assert len(links) > 10
        assert all(link.startswith(f"{public_url}/") for link in links)
        page.get_by_role("link", name="My jobs").click()
        expect(page.locator(".job-row")).to_have_count(1)
        events = [json.loads(line)["event"] for line in site.log_file.read_text().splitlines()]
        assert "step succeeded" in events
