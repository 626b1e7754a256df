"""Detects and masks the parts of an answer that identify the model that wrote it."""

import re
from collections.abc import Callable, Iterable
from itertools import groupby

# Model family -> vendor names and aliases.
ALIASES_BY_FAMILY = {
    "claude": ("anthropic",),
    "gpt": ("openai", "open ai", "chatgpt"),
    "chatgpt": ("openai", "open ai"),
    "gemini": ("google", "deepmind", "bard"),
    "gemma": ("google", "deepmind"),
    "llama": ("meta", "meta ai"),
    "mistral": ("le chat",),
    "mixtral": ("mistral",),
    "ministral": ("mistral",),
    "magistral": ("mistral",),
    "codestral": ("mistral",),
    "devstral": ("mistral",),
    "qwen": ("alibaba", "tongyi", "通义千问"),
    "deepseek": ("深度求索",),
    "grok": ("xai",),
    "command": ("cohere",),
    "granite": ("ibm",),
    "nova": ("amazon",),
    "phi": ("microsoft",),
    "kimi": ("moonshot",),
    "glm": ("chatglm", "zhipu"),
    "jamba": ("ai 21",),
    "nemotron": ("nvidia",),
    "minimax": (),
    "internlm": (),
    "smollm": ("hugging face",),
}
KNOWN_NAMES = frozenset(ALIASES_BY_FAMILY).union(*ALIASES_BY_FAMILY.values())
# Names that are also common words. They match only in a self-introduction.
AMBIGUOUS_NAMES = frozenset(
    {"google", "meta", "amazon", "microsoft", "command", "nova", "phi", "bard", "moonshot"}
    | {"together", "fireworks", "local", "custom", "default", "model", "server", "proxy"}
    | {"small", "medium", "large", "latest", "first", "second", "other", "valid", "invalid"}
)
_SELF_INTRODUCTION = (
    " (?:i am|i m|my name is|call me|je suis|ich bin|soy)(?: called| named)?"
    "|^(?: hi| hello)? (?:this is|as)(?: an?)?"
)
_VENDOR_ATTRIBUTION = (
    " (?:i am|i m|i was|model|assistant|ai)(?: [a-z]+)?"
    " (?:made|built|created|developed|trained|hosted|served)(?: by| at| on)"
    "| (?:model|assistant|ai) (?:from|by|called|named)"
)
_INTRODUCTION = re.compile(f"(?:{_SELF_INTRODUCTION}|{_VENDOR_ATTRIBUTION})(?= )")
_WORD = re.compile(r"[a-z]+|[0-9]+|[^\W_a-z0-9]")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ANY_CASE_WORD = re.compile(_WORD.pattern, re.IGNORECASE)
# Inline reasoning. It may be truncated, or its opening tag may have been in the prompt.
_REASONING_PATTERN = re.compile(
    r"\A\s*<(think|thinking|thought|reasoning)>.*?(?:</\1>|\Z)|\A(?:(?!<think>).)*?</think>",
    re.DOTALL,
)
_MIN_IDENTIFYING_ID_LENGTH = 8


def strip_inline_reasoning(text: str) -> str:
    return _REASONING_PATTERN.sub("", text).strip()


def build_call_id_masker(call_ids: Iterable[str]) -> Callable[[str], str]:
    """A model can repeat the id of its own call in a later turn."""
    identifying_ids = {
        call_id for call_id in call_ids if len(call_id) >= _MIN_IDENTIFYING_ID_LENGTH
    }
    ids_by_length = sorted(identifying_ids, key=len, reverse=True)

    def mask_call_ids(text: str) -> str:
        for call_id in ids_by_length:
            text = text.replace(call_id, "[id]")
        return text

    return mask_call_ids


def _normalize_words(text: str) -> str:
    """Return `text` as space-delimited lowercase words, so that GPT-4o equals gpt_4o."""
    return f" {' '.join(_WORD.findall(text.casefold()))} "


class IdentityLeakDetector:
    """Matches the names that identify `models`, except those that occur in `user_text`."""

    def __init__(self, models: Iterable[str], user_text: str) -> None:
        identifying: set[str] = set()
        candidates = set(KNOWN_NAMES)
        self._model_words: set[str] = set()
        for model in models:
            provider, _, identifier = model.partition("/")
            base = identifier.rpartition("/")[2]
            words = _normalize_words(model).split()
            self._model_words.update(words)
            families = [word for word in words if word in ALIASES_BY_FAMILY]
            identifying.update(families, *(ALIASES_BY_FAMILY[family] for family in families))
            identifying.update(KNOWN_NAMES.intersection(words), [model])
            id_parts = {provider, base, base.partition(":")[0]}
            identifying.update(name for name in id_parts if len(name) > 4)
            candidates.update(
                name for name in id_parts | set(_normalize_words(base).split()[:1]) if len(name) > 1
            )
        user_words = _normalize_words(user_text) + _normalize_words(
            _CAMEL_CASE_BOUNDARY.sub(" ", user_text)
        )

        def exclude_user_words(names: Iterable[str]) -> tuple[str, ...]:
            return tuple(name for name in map(_normalize_words, names) if name not in user_words)

        self._identifying_names = exclude_user_words(
            name for name in identifying if name.casefold() not in AMBIGUOUS_NAMES
        )
        self._introduction_names = exclude_user_words(candidates)

    def contains_leak(self, text: str) -> bool:
        words = _normalize_words(text)
        return any(name in words for name in self._identifying_names) or any(
            words.startswith(self._introduction_names, introduction.end())
            for introduction in _INTRODUCTION.finditer(words)
        )

    def mask_names(self, text: str) -> str:
        """Replace each name that `contains_leak` matches, with the version words that follow it."""
        if not self.contains_leak(text):
            return text
        tokens = list(_ANY_CASE_WORD.finditer(text))
        chunks, offset = [], 0
        for is_name, group in groupby(
            zip(tokens, self._mark_name_tokens(tokens), strict=True), key=lambda pair: pair[1]
        ):
            if is_name:
                name_tokens = [token for token, _ in group]
                chunks += [text[offset : name_tokens[0].start()], "[redacted]"]
                offset = name_tokens[-1].end()
        return "".join([*chunks, text[offset:]])

    def _mark_name_tokens(self, tokens: list[re.Match[str]]) -> list[bool]:
        words = [token[0].casefold() for token in tokens]
        normalized = f" {' '.join(words)} "
        introduction_ends = {match.end() for match in _INTRODUCTION.finditer(normalized)}
        introduced_names = self._identifying_names + self._introduction_names
        marks: list[bool] = []
        offset = name_end = 0
        for index, word in enumerate(words):
            names = introduced_names if offset in introduction_ends else self._identifying_names
            if normalized.startswith(names, offset):
                length = max(len(name) for name in names if normalized.startswith(name, offset))
                name_end = max(name_end, offset + length - 1)
            is_adjacent = index > 0 and tokens[index].start() - tokens[index - 1].end() <= 1
            is_version = is_adjacent and marks[-1] and word in self._model_words
            marks.append(offset < name_end or is_version)
            offset += len(word) + 1
        return marks
