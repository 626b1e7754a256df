"""Locate or download a model's files, excluding formats that can execute code."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from workspace.chat_templates.template_files import HUB_ID
from workspace.common.errors import BadInput

_WEIGHTS_GLOB = "model*.safetensors"
_ALLOW_PATTERNS = [_WEIGHTS_GLOB, "*.json", "*.jinja", "merges.txt", "vocab.txt", "*.model"]
_IGNORE_PATTERNS = ["original/*", "onnx/*", "metal/*"]


@dataclass(frozen=True, slots=True)
class LocalModel:
    name: str
    directory: Path


def resolve_models(sources: Iterable[str]) -> list[LocalModel]:
    """Resolve `sources`, adding a numeric suffix to duplicate names such as `checkpoint-500`."""
    models: dict[str, LocalModel] = {}
    for model in map(resolve_model, sources):
        name = f"{model.name}-{len(models) + 1}" if model.name in models else model.name
        models[name] = LocalModel(name, model.directory)
    return list(models.values())


def resolve_model(source: str) -> LocalModel:
    """Resolve `source`, a directory or a hub id. A download prints progress to stderr."""
    directory = Path(source).expanduser().resolve()
    if directory.is_dir():
        model = LocalModel(directory.name, directory)
    elif HUB_ID.fullmatch(source):
        model = LocalModel(source, _download_model(source))
    else:
        raise BadInput(f"{source} is neither a directory nor a hub id such as owner/model.")
    if not any(model.directory.glob(_WEIGHTS_GLOB)):
        raise BadInput(
            f"{source} has no weights in safetensors files. Other formats are not loaded: a .bin "
            "or .pt file can run code, and a GGUF file is for Ollama or llama.cpp."
        )
    return model


def _download_model(hub_id: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        directory = snapshot_download(
            hub_id, allow_patterns=_ALLOW_PATTERNS, ignore_patterns=_IGNORE_PATTERNS
        )
    except Exception as error:  # the hub's client raises its own errors and its HTTP library's
        raise BadInput(f"{hub_id} could not be downloaded: {error}") from None
    return Path(directory)
