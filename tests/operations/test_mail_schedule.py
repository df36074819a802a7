"""When a job's mail is sent, tried again and given up."""

from functools import partial

import pytest

from benchmarks.services import wait_for
from scimc.app.quotas import admit
from scimc.jobs.settings import Settings
from scimc.jobs.store import Store
from scimc.jobs.tables import Job
from scimc.worker.contrasts import compare_again
from tests.support.mailbox import Mailbox
from tests.support.servers import installed


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    mailbox = Mailbox()
    mailbox.start()
    settings = {"mail_retry_seconds": 0.2, "max_mails_per_address": 1, **mailbox.settings}
    with installed(tmp_path_factory.mktemp("mail"), **settings) as site:
        site.mailbox = mailbox
        site.serve()
        yield site
    mailbox.stop()


def mails(site, job_id):
    return [step for step in site.job(job_id)["steps"] if step["kind"] == "mail"]


def test_a_delayed_mail_waits_for_added_methods_and_the_limit_stops_only_mail(site, labelled):
    site.mailbox.replies["late@example.org"] = "451 Try again later"
    job_id = site.submit(labelled, methods="raw", no_verdict="true", email="late@example.org")
    wait_for(lambda: any(mail["attempts"] > 1 for mail in mails(site, job_id)), "a second try")

    gate = site.gate()
    site.add_methods(job_id, gate)
    gate.wait_for_arrival()
    assert [mail["status"] for mail in mails(site, job_id)] == ["cancelled"]
    site.mailbox.replies.clear()
    gate.open()
    site.wait_for_step(job_id, "mail", None)

    site.client.post(f"/api/jobs/{job_id}/methods", data={"methods": "faulty"}).raise_for_status()
    site.wait(job_id)
    assert [mail["status"] for mail in mails(site, job_id)] == ["cancelled", "succeeded"]
    assert len(site.mailbox.to("late@example.org")) == 1


def test_a_permanent_refusal_is_not_tried_again(site, labelled):
    site.mailbox.replies["nobody@example.org"] = "550 No such user"
    job_id = site.submit(labelled, methods="small", email="nobody@example.org")
    assert site.wait_for_step(job_id, "mail", None, "failed")["attempts"] == 1


def test_comparing_another_pair_brings_no_mail_and_costs_none(site, labelled):
    job_id = site.submit(labelled, methods="raw", email="once@example.org")
    site.wait_for_step(job_id, "mail", None)
    store = Store(Settings(data_dir=site.data_dir, max_mails_per_address=1))
    compare_again(store, job_id, {"compare": ("group2", "group0")}, partial(admit, store))
    assert "compare" in [step["kind"] for step in site.wait(job_id)["steps"]]
    assert len(mails(site, job_id)) == 1
    with store.database.read() as session:
        assert session.get(Job, job_id).email == "once@example.org"


def test_the_page_promises_a_mail_only_while_one_is_to_come(tmp_path, site, labelled):
    with installed(tmp_path, **site.mailbox.settings) as own:
        own.serve("--no-worker")
        job_id = own.submit(labelled, methods="raw", email="promised@example.org")
        assert "wait for the e-mail" in own.client.get(f"/jobs/{job_id}").text
        worker = own.start_worker()
        own.wait_for_step(job_id, "mail", None)
        worker.terminate()
        worker.wait()
        own.client.post(f"/api/jobs/{job_id}/compare", data={"compare": "group2,group0"}).raise_for_status()
        assert "keep its link." in own.client.get(f"/jobs/{job_id}").text
