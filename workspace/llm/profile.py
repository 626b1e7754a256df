"""The dialect, encoding options and capabilities of one model on one connection."""

from dataclasses import dataclass, field

from workspace.llm.capabilities import ModelCapabilities
from workspace.llm.chat_template import ChatTemplate
from workspace.llm.dialects.wire import WireOptions
from workspace.llm.types import Origin


@dataclass(frozen=True, slots=True)
class Profile:
    provider: str  # the connection's name
    dialect: str
    model: str
    wire: WireOptions = field(default_factory=WireOptions)
    text_format: str | None = None
    chat_template: ChatTemplate | None = None  # for the `completions` dialect
    capabilities: ModelCapabilities = field(default_factory=ModelCapabilities)

    @property
    def origin(self) -> Origin:
        return Origin(self.provider, self.dialect, self.model)
