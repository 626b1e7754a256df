"""Signing in and out, joining by invitation, and the Account and Team pages."""

from typing import Any

from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import SetPasswordForm, UserCreationForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView, LogoutView
from django.core.exceptions import NON_FIELD_ERRORS
from django.forms import Form
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from workspace.accounts import services
from workspace.accounts.forms import PasswordChangeForm, SignInForm
from workspace.web.request_types import PageRequest

LINK_SESSION_KEY = "signed_in_by_link"


def _get_form_data(request: HttpRequest) -> Any:
    return request.POST if request.method == "POST" else None


class SignInView(LoginView):
    form_class = SignInForm
    template_name = "accounts/sign-in.html"
    next_page = "/"

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if "token" not in request.GET:
            return super().get(request, *args, **kwargs)
        if owner := services.authenticate_link_token(request.GET["token"]):
            # `login` rotates the CSRF token, which the forms in open tabs still hold.
            if request.user != owner:
                login(request, owner)
            request.session[LINK_SESSION_KEY] = True
        if request.user.is_authenticated:
            return redirect(self.get_success_url())
        return self.render_to_response(self.get_context_data(stale_link=True), status=403)

    def form_invalid(self, form: Form) -> HttpResponse:
        status = 429 if form.has_error(NON_FIELD_ERRORS, "throttled") else 200
        return self.render_to_response(self.get_context_data(form=form), status=status)


@login_not_required
@never_cache
def accept_invitation(request: HttpRequest, secret: str) -> HttpResponse:
    invitation = services.find_invitation(secret)
    if invitation is None:
        return render(request, "accounts/join.html", status=404)
    member, data = invitation.member, _get_form_data(request)
    form: SetPasswordForm[User] | UserCreationForm[User]
    form = SetPasswordForm(member, data) if member else UserCreationForm(data)
    if form.is_valid():
        if services.accept_invitation(invitation, user := form.save(commit=False)):
            login(request, user)
            return redirect("/")
        form.add_error(None, "This invitation was just used, or this username was just taken.")
    return render(request, "accounts/join.html", {"form": form, "member": member})


@never_cache
def show_account(request: PageRequest) -> HttpResponse:
    user = request.user
    # A sign-in link proves access to the server, so the owner can reset a lost password.
    skip_old_password = request.session.get(LINK_SESSION_KEY) or not user.has_usable_password()
    form = (SetPasswordForm if skip_old_password else PasswordChangeForm)(
        user, _get_form_data(request)
    )
    if form.is_valid():
        update_session_auth_hash(request, form.save())
        request.session.pop(LINK_SESSION_KEY, None)
        messages.success(request, "Your password is saved. Your other browsers are signed out.")
        return redirect("account")
    return render(request, "accounts/account.html", {"form": form})


@require_safe
def show_team(request: PageRequest) -> HttpResponse:
    services.require_owner(request.user)
    return render(request, "accounts/team.html", {"section": "account"})


urlpatterns = [
    path("sign-in", SignInView.as_view(), name="sign-in"),
    path("sign-out", LogoutView.as_view(next_page="sign-in"), name="sign-out"),
    path("join/<str:secret>", accept_invitation, name="join"),
    path("account", show_account, name="account"),
    path("team", show_team, name="team"),
]
