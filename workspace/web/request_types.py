from django.contrib.auth.models import User
from django.http import HttpRequest


class PageRequest(HttpRequest):
    """A request to a login-protected page. The middleware guarantees an authenticated `user`."""

    user: User
