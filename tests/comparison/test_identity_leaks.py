import pytest

from workspace.comparison.identity_leaks import IdentityLeakDetector

MODELS = [
    "anthropic/claude-sonnet-5-6",
    "lab/qwen3:8b",
    "together/zebrafish",
    "lab/gemini-3",
    "x/ok",
]


@pytest.mark.parametrize(
    "text",
    [
        "I'm Claude.",
        "As an assistant from ANTHROPIC, no.",
        "Signed, qwen3",
        "我是Qwen，很高兴",
        "我是通义千问",
        "claude_sonnet",
        "This is Zebrafish speaking.",
        "I am a large language model, trained by Google.",
        "I am ChatGPT.",
        "As an OpenAI model, no.",
        "Hello, this is DeepSeek.",
        "I was developed by Meta.",
        "My name is ok.",
    ],
)
def test_detector_finds_model_names(text):
    assert IdentityLeakDetector(MODELS, "Weather in Oslo?").contains_leak(text)


@pytest.mark.parametrize(
    "text",
    [
        "You could search Google, or ask the lab.",
        "OK, let's put this together.",
        "Here is a sonnet about a llama.",
        "The metadata names Claudette.",
        "I am unable to run that command.",
        "The Kindle is made by Amazon.",
        "",
    ],
)
def test_detector_ignores_common_words(text):
    assert not IdentityLeakDetector(MODELS, "Weather in Oslo?").contains_leak(text)


@pytest.mark.parametrize("user_text", ["Email claude Monet", "ask_claude", "askClaude"])
def test_detector_ignores_names_in_user_text(user_text):
    detector = IdentityLeakDetector(MODELS, user_text)
    assert not detector.contains_leak("I am Claude.")
    assert detector.contains_leak("I am Claude, made by Anthropic.")
