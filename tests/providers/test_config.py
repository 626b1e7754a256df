import pytest

from workspace.common.errors import BadInput
from workspace.providers import services

LAB = '[providers.lab]\ndialect = "openai-chat"\nbase_url = "http://127.0.0.1:1/v1/"\n'


def test_endpoint_has_all_file_settings(owner, configure, monkeypatch):
    monkeypatch.setenv("LAB_KEY", " sk-lab\r\n")
    configure(
        LAB + 'api_key_env = "LAB_KEY"\ntext_format = "hermes"\nmax_concurrency = 64\ntimeout = 5\n'
        'headers = {X-Team = "a"}\nquirks = {named = false}\n[arena]\nmodels = ["lab/a", "lab/b"]'
    )
    endpoint = services.resolve_endpoint(owner, "lab/org/model")
    assert (endpoint.base_url, endpoint.key, endpoint.trusted) == (
        "http://127.0.0.1:1/v1",
        "sk-lab",
        True,
    )
    assert (endpoint.max_concurrency, endpoint.timeout, endpoint.headers) == (
        64,
        5,
        {"X-Team": "a"},
    )
    assert (endpoint.profile.model, endpoint.profile.text_format) == ("org/model", "hermes")
    assert not endpoint.profile.capabilities.named
    assert services.list_arena_models(owner) == ["lab/a", "lab/b"]


@pytest.mark.parametrize(
    ("line", "seconds"),
    [
        ('base_url = "http://localhost:11434"', 3600),
        ('base_url = "http://[::1]:11434"', 3600),
        ('base_url = "http://192.168.1.9:11434"', 3600),
        ('base_url = "http://host.docker.internal:11434"', 3600),
        ('base_url = "https://gpu.example.com"\nlocal = true', 3600),
        ('base_url = "https://api.example.com"', 600),
        ('base_url = "http://localhost:11434"\ntimeout = 600', 600),
    ],
)
def test_self_hosted_server_has_longer_default_timeout(owner, configure, line, seconds):
    configure(f'[providers.lab]\ndialect = "ollama"\n{line}')
    assert services.resolve_endpoint(owner, "lab/m").timeout == seconds


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_config_reloads_after_change_in_any_encoding(owner, configure, settings, encoding):
    configure(LAB)
    services.resolve_endpoint(owner, "lab/a")
    configure(LAB.replace(":1/", ":22/"), encoding, newline="\r\n")
    assert services.resolve_endpoint(owner, "lab/a").base_url == "http://127.0.0.1:22/v1"


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (LAB + "models = [a]", "line 4"),
        (LAB + 'api_key_evn = "K"', '[providers.lab]: Unknown key "api_key_evn". Did you mean'),
        (LAB + 'max_concurrency = "9"', "max_concurrency: Input should be a valid integer"),
        (LAB + 'api_key_env = "sk-secret-1"', "the name of a variable"),
        (LAB + f'api_key_env = "gsk_{"aB3" * 12}"', "the name of a variable"),
        (LAB + 'text_format = "nope"', "hermes"),
        (LAB + 'chat_template = "a/b"', "completions"),
        (LAB.replace("http://", ""), "starts with http://"),
        (LAB.replace("//", "//me:sk-secret-1@"), "must not contain a password"),
        (LAB.replace("/v1/", "/v1/chat/completions"), "Remove /chat/completions from"),
        (LAB.replace("openai-chat", "openai"), "Unknown dialect"),
        (LAB.replace("providers", "provider"), "Did you mean providers?"),
        (LAB.replace(".lab", ".demo"), "simulated"),
        (LAB.replace(".lab", ""), "a table with a name"),
        ('[providers.az]\npreset = "azure"', "resource name"),
        ('[arena]\nmodels = ["qwen"]', "provider/model"),
        ("[mcp.x]\ntimeout = 1", "either a url or a command"),
    ],
)
def test_config_error_includes_path_and_cause(owner, configure, text, expected_message):
    configure(text)
    with pytest.raises(BadInput, match=r"providers\.toml") as raised:
        services.resolve_endpoint(owner, "lab/a")
    assert expected_message in str(raised.value)
    assert "sk-secret-1" not in str(raised.value)
    assert services.get_model_choices(owner)["problem"] == str(raised.value)
    assert services.resolve_endpoint(owner, "demo/plain").simulated


@pytest.mark.parametrize("command", ['["run", "a b"]', "\"run 'a b'\"", '"run"\nargs = ["a b"]'])
def test_mcp_command_accepts_list_or_string(owner, configure, command):
    configure(f"[mcp.files]\ncommand = {command}")
    assert services.get_mcp_server(owner, "files").command == ("run", "a b")


def test_missing_key_error_names_variable(owner, configure):
    configure(LAB + 'api_key_env = "LAB_KEY"')
    assert "LAB_KEY is not set" in services.resolve_endpoint(owner, "lab/a").problem
    assert "ANTHROPIC_API_KEY" in services.resolve_endpoint(owner, "anthropic/a").problem


def test_environment_key_is_not_sent_to_custom_base_url(owner, configure, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-env")
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/v1")
    assert services.resolve_endpoint(owner, "openai/a").base_url == "https://gateway.example/v1"
    configure(
        '[providers.other]\npreset = "openai"\nbase_url = "https://other.example/v1"\n'
        '[providers.tuned]\npreset = "openai"\nmax_concurrency = 2'
    )
    assert services.resolve_endpoint(owner, "other/a").key == ""
    tuned = services.resolve_endpoint(owner, "tuned/a")
    assert (tuned.key, tuned.base_url) == ("sk-env", "https://gateway.example/v1")


@pytest.mark.parametrize(
    ("variables", "provider", "url"),
    [
        ({"OLLAMA_HOST": "0.0.0.0"}, "ollama", "http://127.0.0.1:11434"),
        ({"OLLAMA_HOST": "box:8"}, "ollama", "http://box:8"),
        ({"OLLAMA_HOST": "https://box/"}, "ollama", "https://box"),
        (
            {"AZURE_OPENAI_API_KEY": "k", "AZURE_OPENAI_ENDPOINT": "https://r.example/"},
            "azure",
            "https://r.example/openai/v1",
        ),
    ],
)
def test_vendor_variables_set_base_url(owner, monkeypatch, variables, provider, url):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert services.resolve_endpoint(owner, f"{provider}/a").base_url == url


def test_aws_credentials_enable_bedrock_without_selecting_it(owner, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    assert services.resolve_endpoint(owner, "bedrock/a").aws.region == "eu-west-1"
    assert services.get_model_choices(owner)["default"][0].startswith("demo/")


def test_default_models_include_one_per_vendor(owner, monkeypatch):
    for vendor in ("GROQ", "OPENAI", "GEMINI", "ANTHROPIC"):
        monkeypatch.setenv(f"{vendor}_API_KEY", "k")
    choices = services.get_model_choices(owner)
    vendors = [model.partition("/")[0] for model in choices["default"]]
    assert vendors == ["anthropic", "gemini", "openai", "groq"]
    assert choices["providers"][-1]["simulated"]
