"""The ASGI application. `sidecall serve` runs it, with the background work that it needs."""

from channels.routing import ProtocolTypeRouter, URLRouter
from django.core.asgi import get_asgi_application
from django.core.signals import request_started
from django.db import close_old_connections, reset_queries
from django.urls import path, re_path

from workspace.server.request_threads import RequestThreads
from workspace.web.sockets import NotFoundConsumer, RunConsumer

# These receivers add a thread switch per request. `request_finished` still checks connections.
request_started.disconnect(close_old_connections)
request_started.disconnect(reset_queries)

socket_routes = [
    path("ws/runs/<uuid:run_id>", RunConsumer.as_asgi()),
    re_path("", NotFoundConsumer.as_asgi()),
]

application = ProtocolTypeRouter(
    {"http": RequestThreads(get_asgi_application()), "websocket": URLRouter(socket_routes)}
)
