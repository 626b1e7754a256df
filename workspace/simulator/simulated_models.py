"""The simulated models. Each behavior imitates one observed in real models."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ModelBehavior:
    dialect: str
    first_token_delay: float  # seconds
    token_interval: float  # seconds
    emits_reasoning: bool = False
    fills_optionals: bool = False  # fills optional fields, and calls a tool on a weak keyword match
    copies_raw_values: bool = False  # copies numbers and dates verbatim, unless the tool is strict


MODEL_BEHAVIORS = {
    "careful": ModelBehavior(
        "anthropic", first_token_delay=0.3, token_interval=0.025, emits_reasoning=True
    ),
    "plain": ModelBehavior("gemini", first_token_delay=0.45, token_interval=0.04),
    "eager": ModelBehavior(
        "openai-responses", first_token_delay=0.25, token_interval=0.03, fills_optionals=True
    ),
    "hasty": ModelBehavior(
        "openai-chat", first_token_delay=0.12, token_interval=0.02, copies_raw_values=True
    ),
}
