import time
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from tests.support.team import PASSWORD, create_api_client, create_member
from workspace.accounts import forms, hosts, services, tokens
from workspace.accounts.models import ApiToken, Invitation, RateWindow

pytestmark = pytest.mark.django_db
NEW_PASSWORD_FORM = {"new_password1": "another-long-one-4", "new_password2": "another-long-one-4"}


def is_signed_in(client):
    return client.get("/api/tokens").status_code == 200


def sign_in(client, name="mia", password=PASSWORD, **headers):
    return client.post("/sign-in", {"username": name, "password": password}, headers=headers)


def accept_invitation(path, name, password=PASSWORD):
    client = Client()
    client.post(path, {"username": name, "password1": password, "password2": password})
    return client


def test_sign_in_link_authenticates_and_redirects(client):
    assert client.get("/").url == "/sign-in?next=/"
    assert client.get(services.create_sign_in_path()).url == "/"
    assert is_signed_in(client)


@pytest.mark.parametrize("token", ["", "owner", "owner.1.x", "%00", "%C3%A9.%C3%A9.%C3%A9"])
def test_invalid_sign_in_token_is_rejected(client, token):
    assert client.get(f"/sign-in?token={token}").status_code == 403
    assert not is_signed_in(client)


def test_sign_in_link_expires_after_one_day(client, monkeypatch):
    path, later = services.create_sign_in_path(), time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert b"expired" in client.get(path).content
    assert not is_signed_in(client)


def test_password_change_invalidates_links_and_other_sessions(client):
    path, other = services.create_sign_in_path(), Client()
    client.get(path)
    other.get(path)
    assert client.post("/account", NEW_PASSWORD_FORM).status_code == 302
    assert is_signed_in(client)
    assert not is_signed_in(other)
    assert other.get(path).status_code == 403
    assert sign_in(other, "owner", NEW_PASSWORD_FORM["new_password1"]).status_code == 302


def test_password_change_requires_old_password(client):
    client.force_login(create_member())
    assert client.post("/account", NEW_PASSWORD_FORM | {"old_password": "wrong"}).status_code == 200
    assert (
        client.post("/account", NEW_PASSWORD_FORM | {"old_password": PASSWORD}).status_code == 302
    )


def test_sign_in_ignores_username_case_and_external_next_url(client):
    create_member()
    form = {"username": "Mia", "password": PASSWORD, "next": "https://example.com/"}
    assert client.post("/sign-in", form).url == "/"


def test_sign_in_is_rate_limited_per_username(client):
    create_member()
    create_member("noor")
    for _ in range(forms.MAX_ATTEMPTS_PER_USERNAME):
        assert sign_in(client, password="guess").status_code == 200
    response = sign_in(client)
    assert response.status_code == 429
    assert "Try again in 15\xa0minutes" in response.text
    assert sign_in(Client(), "noor").status_code == 302
    RateWindow.objects.update(ends=timezone.now())
    assert sign_in(client).status_code == 302


@pytest.mark.parametrize(("proxy", "other_ip_status"), [(False, 429), (True, 200)])
def test_ip_rate_limit_ignores_client_supplied_forwarded_for(
    client, settings, monkeypatch, proxy, other_ip_status
):
    settings.BEHIND_PROXY = proxy
    monkeypatch.setattr(forms, "MAX_ATTEMPTS_PER_IP", 2)
    responses = [sign_in(client, f"n{n}", x_forwarded_for=f"claim{n}, 192.0.2.1") for n in range(3)]
    assert [response.status_code for response in responses] == [200, 200, 429]
    assert sign_in(client, "n", x_forwarded_for="192.0.2.2").status_code == other_ip_status


def test_invitation_is_single_use(owner):
    path = services.create_invitation()
    assert not is_signed_in(accept_invitation(path, "mia", "password"))
    assert not is_signed_in(accept_invitation(path, "OWNER"))
    assert is_signed_in(accept_invitation(path, "mia"))
    assert not is_signed_in(accept_invitation(path, "noor"))
    assert [member.username for member in services.list_members()] == ["mia"]


def test_expired_invitation_is_rejected():
    path = services.create_invitation()
    Invitation.objects.update(expires=timezone.now() - timedelta(seconds=1))
    assert not is_signed_in(accept_invitation(path, "mia"))


def test_password_link_is_single_use_and_revokes_previous(client):
    member = create_member()
    old, new = services.create_invitation(member=member), services.create_invitation(member=member)
    assert client.post(old, NEW_PASSWORD_FORM).status_code == 404
    assert client.post(new, NEW_PASSWORD_FORM).status_code == 302
    assert client.post(new, NEW_PASSWORD_FORM).status_code == 404
    assert User.objects.get(username="mia").check_password(NEW_PASSWORD_FORM["new_password1"])


def test_token_is_hashed_and_can_be_updated_and_revoked(owner):
    api = create_api_client(owner)
    raw = api.post("/api/tokens", {"name": "CI"}).json()["token"]
    listed = api.get("/api/tokens")
    assert raw[-12:] not in listed.text + str(list(ApiToken.objects.values()))
    path = f"/api/tokens/{listed.json()['tokens'][0]['id']}"
    assert tokens.authenticate_token(raw).capture
    api.send_request("PATCH", path, {"capture": False})
    assert not tokens.authenticate_token(raw).capture
    api.delete(path)
    assert tokens.authenticate_token(raw) is None


def test_session_auth_requires_csrf_token_and_same_origin(owner):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(owner)
    browser.get("/account")
    csrf_headers = {"x-csrftoken": browser.cookies["csrftoken"].value}

    def get_status(headers):
        body = {"name": "x"}
        return browser.post("/api/tokens", body, "application/json", headers=headers).status_code

    assert get_status({}) == 403
    assert get_status(csrf_headers | {"origin": "http://testserver:9"}) == 403
    assert get_status(csrf_headers) == 201
    assert browser.post("/sign-out").status_code == 403


def test_disallowed_host_error_names_public_url_variable(client):
    response = client.get("/healthz", headers={"host": "rebound.example"})
    assert (response.status_code, "SIDECALL_PUBLIC_URL" in response.text) == (400, True)


@pytest.mark.parametrize(
    ("host", "url"), [("lab.lan", "lab.lan"), ("fd00::1", "[fd00::1]"), ("0.0.0.0", "localhost")]
)
def test_allow_host_accepts_only_bind_host(client, settings, host, url):
    settings.ALLOWED_HOSTS = ["localhost"]
    assert hosts.allow_host(host, 81) == f"http://{url}:81"
    assert client.get("/healthz", headers={"host": f"{url}:81"}).status_code == 200
    assert client.get("/healthz", headers={"host": "rebound.example"}).status_code == 400
