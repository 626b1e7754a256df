import json

import pytest
from django.contrib.auth.models import User
from django.test import Client

from tests.conftest import Api
from tests.support.arena import POOL, mock_differing_replies


@pytest.fixture
def arena(provider, configure):
    """The fake provider as `lab`, with two models in the pool that answer differently."""
    configure(f"{provider.to_toml()}[arena]\nmodels = {json.dumps(POOL)}\n")
    mock_differing_replies(provider)
    return provider


@pytest.fixture
def member(api):
    return Api(Client(), User.objects.create_user("member"))
