"""Install and start LiteLLM and promptfoo, the programs that Sidecall is compared with."""

import json
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from importlib.metadata import distributions
from pathlib import Path

import playwright
import psutil
from packaging.requirements import Requirement
from platformdirs import user_cache_path

from benchmarks.processes import Command, ServerProcess, create_temporary_directory, start_server
from benchmarks.workloads import JsonObject

PYTHON_PROXY_VERSION = "1.108.36"
RUST_GATEWAY_VERSION = "1.114.3"
PROMPTFOO_VERSION = "0.126.0"
RUST_GATEWAY_CAVEAT = (
    f"LiteLLM {RUST_GATEWAY_VERSION}'s Rust gateway relays /v1/messages. "
    "Unlike Sidecall, it neither translates nor stores."
)
_PEER_DIRECTORY = user_cache_path("sidecall") / "peers"
_PYTHON_PROXY_VENV = _PEER_DIRECTORY / "litellm"
_RUST_GATEWAY_VENV = _PEER_DIRECTORY / "litellm-rust"
_PROMPTFOO_DIRECTORY = _PEER_DIRECTORY / "promptfoo"
_PROMPTFOO_SCRIPT = _PROMPTFOO_DIRECTORY / "node_modules/promptfoo/dist/src/entrypoint.js"
# promptfoo needs a newer Node than most systems have, and Playwright bundles one.
_NODE = Path(playwright.__file__).parent / "driver" / "node"
_LITELLM_TOKEN = "sk-benchmark-0123456789abcdef0123456789"


def has_only_loopback() -> bool:
    return [name for name, stats in psutil.net_if_stats().items() if stats.isup] == ["lo"]


def _require_network_isolation(peer_name: str) -> None:
    if not has_only_loopback():
        raise SystemExit(f"{peer_name} contacts external hosts. Run it through `make bench`.")


def _install_packages(venv: Path, *arguments: str) -> None:
    if not venv.exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin" / "pip", "install", "--quiet", *arguments], check=True)


def install_python_proxy() -> None:
    if not (_PYTHON_PROXY_VENV / "bin" / "litellm").exists():
        _install_packages(_PYTHON_PROXY_VENV, f"litellm[proxy]=={PYTHON_PROXY_VERSION}")


def install_rust_gateway() -> None:
    """Install LiteLLM and the requirements of its `proxy` extra, except `litellm-enterprise`."""
    marker_path = _RUST_GATEWAY_VENV / f"installed-{RUST_GATEWAY_VERSION}"
    if marker_path.exists():
        return
    _install_packages(_RUST_GATEWAY_VENV, "--no-deps", f"litellm=={RUST_GATEWAY_VERSION}")
    site_packages = [str(path) for path in _RUST_GATEWAY_VENV.glob("lib/*/site-packages")]
    [litellm] = distributions(name="litellm", path=site_packages)
    specifiers = [
        str(requirement).partition(";")[0]
        for requirement in map(Requirement, litellm.requires or [])
        if requirement.name != "litellm-enterprise"
        and (not requirement.marker or requirement.marker.evaluate({"extra": "proxy"}))
    ]
    _install_packages(_RUST_GATEWAY_VENV, *specifiers)
    marker_path.touch()


def install_promptfoo() -> None:
    if not _PROMPTFOO_SCRIPT.exists():
        options = ["--ignore-scripts", "--no-audit", "--prefix", str(_PROMPTFOO_DIRECTORY)]
        subprocess.run(["npm", "install", *options, f"promptfoo@{PROMPTFOO_VERSION}"], check=True)


def _build_model_entry(model_name: str, upstream_model: str, api_base: str) -> JsonObject:
    parameters = {"model": upstream_model, "api_base": api_base, "api_key": "none"}
    return {"model_name": model_name, "litellm_params": parameters}


@contextmanager
def _start_litellm(venv: Path, config: JsonObject, **variables: str) -> Iterator[ServerProcess]:
    """Use LiteLLM's cheapest configuration: one worker, no database and no logging callback."""
    _require_network_isolation("LiteLLM")
    with create_temporary_directory() as directory:
        (config_path := directory / "config.yaml").write_text(json.dumps(config))
        with start_server(
            [venv / "bin" / "litellm", "--config", config_path, "--host", "127.0.0.1", "--port"],
            "/health/liveliness",
            directory,
            _LITELLM_TOKEN,
            LITELLM_MASTER_KEY=_LITELLM_TOKEN,
            LITELLM_LOCAL_MODEL_COST_MAP="True",
            LITELLM_LOG="ERROR",
            **variables,
        ) as server:
            yield server


def start_python_proxy(provider_url: str) -> AbstractContextManager[ServerProcess]:
    entry = _build_model_entry("openai-chat/*", "openai/*", f"{provider_url}/openai-chat/v1")
    return _start_litellm(_PYTHON_PROXY_VENV, {"model_list": [entry]})


def start_rust_gateway(
    provider_url: str, models: list[str]
) -> AbstractContextManager[ServerProcess]:
    """Rust serves a request only if the config has the master key and the exact model name."""
    api_base = f"{provider_url}/anthropic"
    config = {
        "model_list": [_build_model_entry(model, model, api_base) for model in models],
        "general_settings": {"master_key": _LITELLM_TOKEN},
    }
    return _start_litellm(_RUST_GATEWAY_VENV, config, LITELLM_RUST_FIRST="true", RUST_LOG="error")


def require_rust_gateway(response_headers: Mapping[str, str]) -> None:
    """Raise if the Rust gateway forwarded the request to LiteLLM's Python server."""
    if (gateway := response_headers.get("x-litellm-gateway")) != "rust":
        raise RuntimeError(f"Expected the header x-litellm-gateway to be 'rust', got {gateway!r}.")


def build_promptfoo_command(config_path: Path) -> Command:
    _require_network_isolation("promptfoo")
    options = ["--no-cache", "--no-table", "-j", "8"]
    return [_NODE, _PROMPTFOO_SCRIPT, "eval", "-c", config_path, *options]
