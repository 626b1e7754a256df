"""Temporary connections to local models for one server process, and their example spec."""

import os
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from workspace.chat_templates import template_files
from workspace.common import json_text
from workspace.llm import templates, textformats
from workspace.local import process
from workspace.local.weights import LocalModel
from workspace.spec.models import Spec, parse_spec

_EXAMPLE_SPEC = {
    "prompt": "What is the weather in Oslo?",
    "tools": [
        {
            "name": "get_weather",
            "description": "Get the current weather in a city.",
            "parameters": {
                "type": "object",
                "properties": {"city": {"type": "string"}},
                "required": ["city"],
            },
        }
    ],
    "results": {"get_weather": {"result": {"celsius": 4, "sky": "light rain"}}},
    "expect": [{"name": "get_weather", "arguments": {"city": "Oslo"}}],
}


@contextmanager
def connect_local_models(
    models: Sequence[LocalModel], text_format: str | None
) -> Iterator[list[str]]:
    """Load `models`, register their connections and yield their provider/model ids."""
    key = secrets.token_urlsafe()
    formats = [_resolve_text_format(model, text_format) for model in models]
    names = ["local", *(f"local-{number}" for number in range(2, len(models) + 1))]
    with (
        process.start_model_process(models, key) as url,
        tempfile.TemporaryDirectory() as directory,
    ):
        lines = []
        for name, model, format_name in zip(names, models, formats, strict=True):
            fields = {
                "dialect": "completions",
                "base_url": url,
                "api_key": key,
                "models": [model.name],
                "chat_template": str(model.directory),
                "text_format": format_name,
                "local": True,
                "max_concurrency": 1,
                "timeout": 900,  # prefill of a long prompt on a CPU sends no data
            }
            lines.append(f"[providers.{name}]")
            lines += (f"{field} = {json_text.dumps(v)}" for field, v in fields.items() if v)
        file = Path(directory, "providers.toml")
        file.write_text("\n".join(lines), "utf-8")
        os.environ["SIDECALL_EXTRA_PROVIDERS"] = str(file)
        yield [f"{name}/{model.name}" for name, model in zip(names, models, strict=True)]


def _resolve_text_format(model: LocalModel, requested_format: str | None) -> str | None:
    """Return `requested_format` or the detected format. Fail early if there is no template."""
    capabilities = templates.detect_capabilities(template_files.load_from_path(model.directory))
    return textformats.get(requested_format).name if requested_format else capabilities.text_format


def build_example_spec(models: list[str]) -> Spec:
    columns: list[json_text.Json] = models
    if len(models) == 1:
        short_name = models[0].rpartition("/")[2]
        columns = [
            {
                "model": models[0],
                "label": f"{short_name} at temperature {value}",
                "temperature": value,
            }
            for value in (0, 1)
        ]
    return parse_spec({"models": columns, "max_tokens": 512, **_EXAMPLE_SPEC})
