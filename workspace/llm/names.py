"""Generate valid aliases for names and ids. They are deterministic, so stable across turns."""

import hashlib
import re
import unicodedata
from collections.abc import Container, Iterable
from functools import lru_cache
from itertools import count

from workspace.llm.capabilities import NameRule

_DIGEST_LENGTH = 6
_MIN_NAME_LENGTH, _MAX_NAME_LENGTH = _DIGEST_LENGTH + 2, 1024


@lru_cache(maxsize=64)
def compile_pattern(rule: NameRule) -> re.Pattern[str]:
    first, min_count, max_count = (
        (f"[{rule.first}]", 0, rule.length - 1) if rule.first else ("", 1, rule.length)
    )
    quantifier = max_count if rule.exact_length else f"{min_count},{max_count}"
    return re.compile(f"{first}[{rule.characters}]{{{quantifier}}}")


def compute_digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:length]


def build_aliases(names: Iterable[str], rule: NameRule | None) -> dict[str, str]:
    """Map each of `names` that violates `rule` to a unique valid alias."""
    if rule is None:
        return {}
    names, is_valid = dict.fromkeys(names), compile_pattern(rule).fullmatch
    used_names = set(names)
    alias_by_name = {}
    for name in names:
        if not is_valid(name):
            alias_by_name[name] = generate_alias(name, rule, used_names)
            used_names.add(alias_by_name[name])
    return alias_by_name


def generate_alias(name: str, rule: NameRule, used_names: Container[str]) -> str:
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    stem = re.sub(f"[^{rule.characters}]", "_", unaccented)
    if not compile_pattern(rule).match(stem):
        stem = f"_{stem}"
    if len(stem) <= rule.length and stem not in used_names and stem.strip("_"):
        return stem
    stem = stem[: rule.length - _DIGEST_LENGTH - 1]
    candidates = (
        f"{stem}_{compute_digest(f'{attempt}{name}', _DIGEST_LENGTH)}" for attempt in count()
    )
    return next(candidate for candidate in candidates if candidate not in used_names)


def validate_rule(rule: NameRule, *, is_id: bool) -> None:
    """Raise ValueError if no alias could be generated under `rule`."""
    required_characters = "a0123456789bcdef" if is_id else "_0123456789abcdef"
    if not _MIN_NAME_LENGTH <= rule.length <= _MAX_NAME_LENGTH:
        raise ValueError(
            f"`length` must be from {_MIN_NAME_LENGTH} to {_MAX_NAME_LENGTH}, got {rule.length}"
        )
    for characters, sample in (
        (rule.characters, required_characters),
        (rule.first or rule.characters, required_characters[0]),
    ):
        try:
            allowed = "]" not in characters and re.fullmatch(f"[{characters}]+", sample)
        except re.error:
            allowed = None
        if not allowed:
            raise ValueError(f"`characters` and `first` must be regex classes that allow {sample}")
