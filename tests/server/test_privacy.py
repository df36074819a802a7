"""Strangers' jobs stay their own, and other sites cannot use a visitor's browser against the server."""

import socket

import pytest

from benchmarks.services import wait_for
from tests.support.servers import has_ended


def listed(client):
    return [job["id"] for job in client.get("/api/jobs").json()]


def test_a_list_shows_only_what_that_browser_or_key_submitted(each_server, counts_only):
    browser, stranger = each_server.new_client(), each_server.new_client()
    key = {"Authorization": "Bearer a-secret-of-my-own-choice"}
    by_browser = each_server.submit(counts_only, methods="hungry", client=browser)
    by_key = each_server.submit(counts_only, methods="hungry", client=each_server.new_client(headers=key))

    assert listed(browser) == [by_browser]
    assert listed(each_server.new_client(headers=key)) == [by_key]
    assert listed(stranger) == listed(each_server.new_client(headers={"X-API-Key": "x" * 20})) == []
    assert by_browser in browser.get("/jobs").text
    assert by_browser not in stranger.get("/jobs").text + stranger.get("/metrics").text
    assert each_server.new_client(headers={"X-API-Key": "short"}).get("/api/jobs").status_code == 401
    for method, path in [("GET", ""), ("GET", "/scores"), ("POST", "/cancel"), ("DELETE", "")]:
        assert stranger.request(method, f"/api/jobs/{by_browser[:-1]}x{path}").status_code == 404
    for job_id in (by_browser, by_key):
        assert stranger.delete(f"/api/jobs/{job_id}").status_code == 204


def test_delete_stops_the_job_and_leaves_neither_file_nor_address(each_server, labelled):
    address, gate = "forget-me@example.org", each_server.gate()
    before = set((each_server.data_dir / "jobs").iterdir())
    job_id = each_server.submit(labelled, email=address, **gate.fields())
    process = gate.wait_for_arrival()
    assert address not in each_server.client.get(f"/jobs/{job_id}").text + str(each_server.job(job_id))

    assert each_server.client.delete(f"/api/jobs/{job_id}").status_code == 204
    wait_for(lambda: has_ended(process), "the process to end", 30)
    assert each_server.client.get(f"/jobs/{job_id}").status_code == 404
    assert set((each_server.data_dir / "jobs").iterdir()) == before
    for path in [each_server.log_file, *each_server.data_dir.glob("*.sqlite*")]:
        assert address.encode() not in path.read_bytes(), path
        assert job_id.encode() not in path.read_bytes(), path


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example"}, 400),
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_another_site_cannot_drive_the_server(each_server, counts_only, headers, status):
    assert each_server.post(counts_only, client=each_server.new_client(headers=headers)).status_code == status


def test_links_never_come_from_a_header(each_server, tmp_path):
    (empty := tmp_path / "empty.csv").write_text("x")
    headers = {"Host": "localhost:1", "X-Forwarded-Host": "elsewhere.example", "Origin": "http://localhost:1"}
    answer = each_server.post({"matrix": empty}, client=each_server.new_client(headers=headers), email="l@example.org")
    link = f"{each_server.url}/jobs/{answer.json()['id']}"
    assert answer.json()["url"] == link
    assert link in each_server.mailbox.wait_for("l@example.org").get_content()


@pytest.mark.parametrize("path", ["/", "/jobs", "/methods", "/guide", "/docs", "/api/methods", "/jobs/nothing"])
def test_every_answer_is_protected(server, path):
    response = server.client.get(path)
    assert response.status_code == (404 if "nothing" in path else 200)
    policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert response.headers["Referrer-Policy"] == "no-referrer"


def test_an_upload_that_is_cut_off_leaves_nothing(each_server):
    before, refusals = each_server.kept(), each_server.log_file.read_text().count("status=400")
    head = (
        "POST /api/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000\r\n"
        "Content-Type: multipart/form-data; boundary=b\r\n\r\n"
        '--b\r\nContent-Disposition: form-data; name="matrix"; filename="m.csv"\r\n\r\n'
    )
    with socket.create_connection(("127.0.0.1", each_server.port)) as connection:
        connection.sendall(head.encode() + b"1,2,3\n" * 500_000)
    wait_for(lambda: each_server.log_file.read_text().count("status=400") > refusals, "the server to notice")
    assert each_server.kept() == before
