"""Django's authentication forms, with rate limits on password attempts."""

from typing import Any

from django.contrib.auth import forms as auth
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError

from workspace.accounts import hosts, rate_limits
from workspace.common.errors import LimitExceeded

WINDOW_SECONDS = 15 * 60
MAX_ATTEMPTS_PER_USERNAME = 10
MAX_ATTEMPTS_PER_IP = 100


def _count_attempt(key: str, limit: int) -> None:
    try:
        rate_limits.consume_quota(key, limit, WINDOW_SECONDS)
    except LimitExceeded as error:
        raise ValidationError(str(error), code="throttled") from None


class SignInForm(auth.AuthenticationForm):
    error_messages = {
        **auth.AuthenticationForm.error_messages,
        "invalid_login": "That username and password do not match.",
    }

    def clean_username(self) -> str:
        submitted: str = self.cleaned_data["username"]
        names = User.objects.filter(username__iexact=submitted).values_list("username", flat=True)
        return names.first() or submitted

    def clean(self) -> dict[str, Any]:
        if self.errors or self.request is None:
            return self.cleaned_data
        username_key = f"password:{self.cleaned_data['username'].lower()}"
        _count_attempt(f"sign-in:{hosts.get_client_ip(self.request)}", MAX_ATTEMPTS_PER_IP)
        _count_attempt(username_key, MAX_ATTEMPTS_PER_USERNAME)
        cleaned = super().clean()
        rate_limits.reset_quota(username_key)
        return cleaned


class PasswordChangeForm(auth.PasswordChangeForm):
    def __init__(self, user: User, data: Any) -> None:
        super().__init__(user, data)
        # The form is below the token list, and autofocus would scroll the page to it.
        self.fields["old_password"].widget.attrs.pop("autofocus")

    def clean_old_password(self) -> str:
        _count_attempt(f"password:{self.user.get_username().lower()}", MAX_ATTEMPTS_PER_USERNAME)
        return super().clean_old_password()
