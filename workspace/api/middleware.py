"""Converts HTML 404 and 405 responses under /api and /v1 to JSON errors."""

from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.utils.deprecation import MiddlewareMixin

from workspace.gateway import errors
from workspace.server.middleware import EventLoopMiddlewareMixin

_ROUTE_HINTS = {
    "api": "/api/docs lists the routes. They have no trailing slash.",
    "v1": "The compatible endpoint has POST /v1/chat/completions and GET /v1/models.",
}


class JsonErrorMiddleware(EventLoopMiddlewareMixin, MiddlewareMixin):
    def process_response(
        self, request: HttpRequest, response: HttpResponseBase
    ) -> HttpResponseBase:
        status = response.status_code
        if status not in (404, 405) or "json" in response["Content-Type"]:
            return response
        prefix = request.path_info.split("/")[1]
        if prefix not in _ROUTE_HINTS:
            return response
        headers = {"Allow": response["Allow"]} if status == 405 else {}
        hint = f"Use {headers['Allow']}." if headers else _ROUTE_HINTS[prefix]
        detail = f"No route matches {request.method} {request.path[:200]}. {hint}"
        openai_error = errors.build_error_body(status, detail) if prefix == "v1" else {}
        return JsonResponse(openai_error | {"detail": detail}, status=status, headers=headers)
