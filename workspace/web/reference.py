from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path

from workspace.llm import reference


def show_reference(request: HttpRequest) -> HttpResponse:
    context = {
        "tables": reference.build_tables(),
        "shapes": reference.build_request_examples(),
        "sources": reference.list_sources(),
    }
    return render(request, "reference.html", context)


urlpatterns = [path("reference", show_reference, name="reference")]
