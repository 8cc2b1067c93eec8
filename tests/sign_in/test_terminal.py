import html
import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from msgspec import structs

from scheduler_svc.cli import main
from scheduler_svc.client import Client, Forbidden, Invalid, Unreachable
from scheduler_svc.client.logins import StoredLogin
from scheduler_svc.client.oauth import refresh
from tests.servers import free_port

pytestmark = pytest.mark.xdist_group("sign_in")


def confirm(address, user, **answers):
    """Submit each of the provider's forms, as a person at a browser does."""
    with httpx.Client(follow_redirects=True, trust_env=False) as browser:
        page = browser.get(address)
        for _ in range(6):
            if not (form := re.search(r'<form[^>]* action="([^"]+)"', page.text)):
                return
            fields = dict(re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', page.text))
            fields |= {"login": user, "password": "any"} | (answers if "confirm" in fields else {})
            page = browser.post(page.url.join(html.unescape(form[1])), data=fields)


def sign_in(site, user="ada", project=None, **answers):
    """The person confirms only after the first poll, which finds the code pending."""
    codes, pauses = [], []

    def sleep(seconds):
        pauses.append(seconds)
        if len(pauses) == 2:
            confirm(codes[0].verification_uri_complete, user, **answers)

    with Client(site.url, project=project, sleep=sleep) as client:
        return client.login(codes.append)


def change(site, **fields):
    stored = StoredLogin(site.url)
    stored.save(changed := structs.replace(stored.read(), **fields))
    return changed


def me(url, **options):
    with Client(url, **options) as client:
        return client.me()


@pytest.fixture
def run(site, capsys, monkeypatch):
    monkeypatch.setenv("SCHEDULER_URL", site.url)

    def run(line):
        with pytest.raises(SystemExit) as ended:
            main(line.split())
        return ended.value.code, " ".join("".join(capsys.readouterr()).split())

    return run


def test_a_person_logs_in_works_in_either_project_and_logs_out(site, run):
    assert "scheduler-svc login" in run("whoami")[1]
    command = [sys.executable, "-m", "scheduler_svc", "login", "--project", "genomics", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as login:
        assert site.url in login.stderr.readline()
        confirm(login.stderr.readline().strip(), "ada")
        assert json.loads(login.communicate(timeout=30)[0])["projects"] == ["climate", "genomics"]

    assert run("whoami") == (
        0,
        f"ada at lyon ({site.url}) Project Role In use climate user genomics admin yes",
    )
    assert run("backends")[0] == 0
    assert run("backends --project climate") == (1, "Error: This needs the admin role")
    assert "not in the project 'ml'. Yours: climate, genomics" in run("backends --project ml")[1]

    held = StoredLogin(site.url).read()
    assert run("logout") == (0, f"Signed out of {site.url}.")
    assert run("whoami")[0] == 1
    assert run("logout") == (0, f"Not signed in to {site.url}.")
    with pytest.raises(Forbidden, match="invalid_grant"):
        refresh(held)


def test_clients_that_race_to_renew_all_stay_signed_in(site):
    sign_in(site, project="genomics")
    for _ in range(2):
        old = change(site, access_token="spent", renew_at=0)
        with ThreadPoolExecutor(4) as pool:
            assert {(who.user, who.project) for who in pool.map(me, [site.url] * 4)} == {("ada", "genomics")}
        assert StoredLogin(site.url).read().refresh_token != old.refresh_token

    change(site, refresh_token=old.refresh_token, renew_at=0)
    with pytest.raises(Forbidden, match="has ended: run `scheduler-svc login`"):
        me(site.url)


def test_a_token_is_used_to_its_end_while_the_provider_is_down(site):
    sign_in(site)
    dead = f"http://127.0.0.1:{free_port()}/token"
    change(
        site, provider=structs.replace(StoredLogin(site.url).read().provider, token_endpoint=dead), renew_at=0
    )
    assert me(site.url).user == "ada"

    change(site, expires_at=0)
    with pytest.raises(Unreachable, match="from the provider"):
        me(site.url)


def test_a_stored_sign_in_is_for_its_owner_and_its_address_alone(site):
    sign_in(site)
    path, other = StoredLogin(site.url).path, f"http://localhost:{site.port}"
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert me(f"{site.url}/").user == "ada"
    with pytest.raises(Forbidden, match="needs a token"):
        me(other)
    with pytest.raises(Forbidden, match="needs a token"):
        me(site.url, token="")

    shutil.copy(path, StoredLogin(other).path)
    with pytest.raises(Invalid, match=f"it is for {site.url}"):
        me(other)
    path.chmod(0o644)
    with pytest.raises(Invalid, match="others have access"):
        me(site.url)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        ({"user": "eve"}, r"no pattern .* matches your groups \('/visitors'\)"),
        ({"project": "ml"}, "not in the project 'ml'"),
        ({"abort": "yes"}, "access_denied"),
    ],
)
def test_a_failed_sign_in_names_its_cause_and_stores_nothing(site, attempt, cause):
    with pytest.raises(Forbidden, match=cause):
        sign_in(site, **attempt)
    assert StoredLogin(site.url).read() is None
