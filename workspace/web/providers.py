from django.urls import path
from django.views.generic import TemplateView

providers_view = TemplateView.as_view(template_name="providers/providers.html")

urlpatterns = [path("providers", providers_view, name="providers")]
