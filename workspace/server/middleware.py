"""Django's middleware, run on the event loop.

The stock classes switch to a thread and back for every hook, which doubles a request's fixed cost.
These override the private `MiddlewareMixin.__acall__`, and use a thread only for database access.
"""

from collections.abc import Callable
from typing import Any

from asgiref.sync import sync_to_async
from csp.middleware import CSPMiddleware
from django.contrib.auth import middleware as auth
from django.contrib.messages.middleware import MessageMiddleware
from django.contrib.sessions.middleware import SessionMiddleware
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponseBadRequest, HttpResponseBase
from django.middleware.clickjacking import XFrameOptionsMiddleware
from django.middleware.common import CommonMiddleware
from django.middleware.csrf import CsrfViewMiddleware
from django.middleware.security import SecurityMiddleware
from django.utils.deprecation import MiddlewareMixin

UNKNOWN_HOST_MESSAGE = (
    "The request's Host header is not allowed. "
    "To use it, set SIDECALL_PUBLIC_URL to the URL in your browser, and restart Sidecall."
)


class EventLoopMiddlewareMixin:
    sync_capable = False

    def needs_database_for_response(self, request: HttpRequest) -> bool:
        return False

    async def __acall__(self: Any, request: HttpRequest) -> Any:
        response = self.process_request(request) if hasattr(self, "process_request") else None
        response = response or await self.get_response(request)
        if not hasattr(self, "process_response"):
            return response
        if self.needs_database_for_response(request):
            return await sync_to_async(self.process_response)(request, response)
        return self.process_response(request, response)


class EventLoopSecurityMiddleware(EventLoopMiddlewareMixin, SecurityMiddleware):
    def process_request(self, request: HttpRequest) -> Any:
        try:
            request.get_host()
        except DisallowedHost:
            return HttpResponseBadRequest(UNKNOWN_HOST_MESSAGE, content_type="text/plain")
        return super().process_request(request)


class NoStoreMiddleware(EventLoopMiddlewareMixin, MiddlewareMixin):
    """Prevents Back from showing a cached page after sign-out, deletion or revocation."""

    def process_response(
        self, request: HttpRequest, response: HttpResponseBase
    ) -> HttpResponseBase:
        response.headers.setdefault("Cache-Control", "no-store")
        return response


class EventLoopSessionMiddleware(EventLoopMiddlewareMixin, SessionMiddleware):
    def needs_database_for_response(self, request: HttpRequest) -> bool:
        return request.session.modified


class EventLoopCommonMiddleware(EventLoopMiddlewareMixin, CommonMiddleware):
    pass


class EventLoopCsrfMiddleware(EventLoopMiddlewareMixin, CsrfViewMiddleware):
    async def process_view(  # type: ignore[override]
        self, request: HttpRequest, view: Callable[..., Any], *arguments: Any
    ) -> HttpResponseBase | None:
        if request.method == "GET" or getattr(view, "csrf_exempt", False):
            return None
        return await sync_to_async(super().process_view)(request, view, *arguments)


class EventLoopAuthenticationMiddleware(EventLoopMiddlewareMixin, auth.AuthenticationMiddleware):
    pass


class EventLoopLoginRequiredMiddleware(EventLoopMiddlewareMixin, auth.LoginRequiredMiddleware):
    async def process_view(  # type: ignore[override]
        self, request: HttpRequest, view: Callable[..., Any], *arguments: Any
    ) -> HttpResponseBase | None:
        # The API authenticates requests itself, because it also accepts tokens.
        if request.path_info.startswith("/api/") or not getattr(view, "login_required", True):
            return None
        return await sync_to_async(super().process_view)(request, view, *arguments)


class EventLoopMessagesMiddleware(EventLoopMiddlewareMixin, MessageMiddleware):
    pass


class EventLoopFrameOptionsMiddleware(EventLoopMiddlewareMixin, XFrameOptionsMiddleware):
    pass


class EventLoopCspMiddleware(EventLoopMiddlewareMixin, CSPMiddleware):
    pass
