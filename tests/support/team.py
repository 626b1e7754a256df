"""Helpers that create members, in-process or on a running server."""

import httpx
from django.contrib.auth.models import User
from django.test import Client

from tests.conftest import Api

PASSWORD = "plum-orchard-71"


def create_member(name="mia"):
    return User.objects.create_user(name, password=PASSWORD)


def create_api_client(user):
    return Api(Client(), user)


def submit_form(browser, path, **fields):
    """Opens a form's page with an httpx client, and posts it as a browser would."""
    browser.get(path)
    origin = str(browser.base_url).rstrip("/")
    data = {"csrfmiddlewaretoken": browser.cookies["csrftoken"], **fields}
    return browser.post(path, data=data, headers={"origin": origin})


def join_workspace(server, name):
    """Accept a new invitation as `name`, and return the signed-in httpx client."""
    path = httpx.URL(server.post("/api/invitations", {}).json()["url"]).path
    browser = httpx.Client(base_url=server.url, trust_env=False, verify=False)
    response = submit_form(browser, path, username=name, password1=PASSWORD, password2=PASSWORD)
    assert response.status_code == 302
    browser.headers["x-csrftoken"] = browser.cookies["csrftoken"]
    return browser


def build_socket_headers(browser):
    return {"cookie": "; ".join(f"{name}={value}" for name, value in browser.cookies.items())}
