"""The site's own page, in a browser."""

import http.client
import urllib.parse

import pytest
from federation import wait_until
from owners import MANUAL, Owners, slow_job
from study import script_job

MARKUP = "<img src=x onerror='document.title=1'><script>document.title=1</script>"


@pytest.fixture
def federation(program, tmp_path):
    with Owners(program, tmp_path) as study:
        yield study


@pytest.fixture
def url(federation, dashboard):
    return dashboard("page", "--kit", federation.folder / "kits/site-2")


def decide(browser, action, job, reason):
    browser.press(f'[data-key="{action} {job}"]')
    browser.press("#reason", reason)
    browser.press("#confirm")


def test_a_steward_approves_and_leaves(federation, url, browser, tmp_path):
    federation.set_policy({**MANUAL, "privacy_budget": {"d": {"epsilon": 3, "delta": 1e-5}}}, "site-2")
    browser.driver.get(url)
    browser.shows("#waiting", "No job is waiting")
    browser.shows("#datasets", "3 of 3 is left")
    job = federation.ask(slow_job(sites=1, rounds=1000) | {"name": MARKUP})
    browser.shows("#waiting", MARKUP)
    browser.shows("#waiting", "Asked for by lead of north")
    browser.fits_laptop_and_phone()
    browser.press(f'[data-key="approve {job}"]')
    browser.press("#keep")
    assert federation.seen(job)["state"] == "waiting"

    decide(browser, "approve", job, MARKUP)
    browser.shows("#told", "has approved")
    browser.shows("#open", MARKUP)
    browser.shows("#left table", "update")
    browser.fits_laptop_and_phone()
    decide(browser, "leave", job, "left " + MARKUP)
    browser.shows("#left", "left " + MARKUP)
    wait_until(lambda: any("left " + MARKUP in warning for warning in federation.status(job)["warnings"]))
    browser.press('[data-key="csv"]')
    wait_until((tmp_path / "audit.csv").exists)
    assert job in (tmp_path / "audit.csv").read_text()
    assert browser.driver.execute_script("return [document.scripts.length, document.images.length]") == [1, 1]
    assert "site-2" in browser.driver.title and browser.driver.get_log("browser") == []


def test_a_steward_reads_code_and_rejects(federation, url, browser):
    job = federation.ask(script_job(sites=2), {"scripts/train.py": f"# {MARKUP}"})
    browser.driver.get(url)
    browser.shows("#waiting", "policy.job_code")
    assert browser.read(f'[data-key="approve {job}"]', "disabled")
    browser.driver.get(browser.read("#waiting .files a", "href"))
    assert browser.read("body") == f"# {MARKUP}"
    browser.driver.get(url)
    decide(browser, "reject", job, MARKUP)
    federation.await_reason(job, MARKUP)


def test_the_page_answers_only_itself(federation, url):
    job, url = federation.ask(slow_job()), urllib.parse.urlsplit(url)

    def status(path, method="GET", **headers):
        connection = http.client.HTTPConnection(url.netloc)
        connection.request(method, path, headers=headers)
        return connection.getresponse().status

    approve = f"{url.path}api/approve?id={job}"
    assert status(approve, "POST", Origin="http://127.0.0.1:1") == 403
    assert status(approve, "POST", Host=f"other.test:{url.port}") == 403
    assert status(f"/api/approve?id={job}", "POST") == status("/api/site") == 403
    assert status(approve) == 405
    assert status(f"{url.path}api/file?id={job}&path=job.yml") == 200
    assert status(f"{url.path}api/file?id={job}&path=../../../../site.yml") == 400
    assert federation.seen(job)["state"] == "waiting"
    assert status(approve, "POST", Origin=f"http://{url.netloc}") == 200
    assert federation.finish(job).state == "completed"
