"""Detection of self-hosted model servers, such as Ollama, and of their prompt truncation."""

from urllib.parse import urlsplit

from workspace.connections.ip_addresses import is_public_ip
from workspace.llm.types import Notice, Usage

_MIN_CONTEXT_TOKENS = 2048


def is_private_url(url: str) -> bool:
    """Return whether `url` has a loopback or private host, without a DNS lookup."""
    host = urlsplit(url).hostname or ""
    try:
        return not is_public_ip(host)
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".internal"))


def detect_prompt_truncation(usage: Usage | None) -> list[Notice]:
    """Return a notice if `usage.input` looks like a context size. Ollama truncates silently."""
    if not usage or usage.input < _MIN_CONTEXT_TOKENS or usage.input.bit_count() != 1:
        return []
    message = (
        f"The server counted exactly {usage.input:,} input tokens, a common context size. It "
        "probably truncated the prompt, so the model did not see all tools and messages. "
        "Increase the context size on the server, or shorten the prompt."
    )
    return [Notice("prompt-cut", "", message, "advice")]
