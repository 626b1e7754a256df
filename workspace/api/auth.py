"""API authentication, by bearer token or by browser session."""

from typing import Any

from django.contrib.auth.models import User
from django.http import HttpRequest
from ninja.errors import HttpError
from ninja.security import HttpBearer, SessionAuth

from workspace.accounts import tokens


class ApiRequest(HttpRequest):
    auth: User


class TokenAuth(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> User:
        if api_token := tokens.authenticate_token(token):
            return api_token.user
        raise HttpError(401, "This API token is unknown or has been revoked.")


class BrowserAuth(SessionAuth):
    def __call__(self, request: HttpRequest) -> Any:
        # Check this before CSRF, so that an anonymous caller gets 401 and not a CSRF error.
        if not request.user.is_authenticated:
            raise HttpError(401, "Sign in, or send the header Authorization: Bearer TOKEN.")
        return super().__call__(request)


AUTH = [TokenAuth(), BrowserAuth()]
