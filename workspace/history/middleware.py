"""Erases deleted text after every successful DELETE request."""

from django.db import transaction
from django.http import HttpRequest, HttpResponseBase
from django.utils.deprecation import MiddlewareMixin

from workspace.history import erasure
from workspace.server.middleware import EventLoopMiddlewareMixin


class ErasureMiddleware(EventLoopMiddlewareMixin, MiddlewareMixin):
    def needs_database_for_response(self, request: HttpRequest) -> bool:
        return request.method == "DELETE"

    def process_response(
        self, request: HttpRequest, response: HttpResponseBase
    ) -> HttpResponseBase:
        if request.method == "DELETE" and response.status_code < 300:
            transaction.on_commit(lambda: erasure.request_erasure(erasure.RESPONSE_TIMEOUT_SECONDS))
        return response
