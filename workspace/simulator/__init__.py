"""The built-in provider: rule-based simulated models that respond in real wire formats."""

import httpx

from workspace.common.errors import BadInput
from workspace.connections.connection_settings import DEMO
from workspace.connections.endpoint import Endpoint
from workspace.llm import catalog
from workspace.simulator.simulated_models import MODEL_BEHAVIORS
from workspace.simulator.transport import SimulatorTransport

MODELS = tuple(MODEL_BEHAVIORS)


def get_endpoint(model: str) -> Endpoint:
    if model not in MODEL_BEHAVIORS:
        raise BadInput(f'Unknown simulated model "{model}". Available: {", ".join(MODELS)}.')
    return Endpoint(
        profile=catalog.get_profile(DEMO, model, dialect=MODEL_BEHAVIORS[model].dialect),
        base_url=f"http://demo.invalid/{model}",
        connection=DEMO,
        simulated=True,
    )


def create_transport() -> httpx.AsyncBaseTransport:
    return SimulatorTransport()
