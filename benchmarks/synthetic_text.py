"""Seeded prose, JSON, logs and CSV that compress about as well as real tool results."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from itertools import pairwise
from pydoc_data.topics import topics
from random import Random


@cache
def _load_corpus() -> tuple[list[str], dict[str, list[str]]]:
    """Return the words of Python's built-in help text, and the successors of each word."""
    words = re.findall(r"[A-Za-z]+[,.]?", " ".join(dict.fromkeys(topics.values())))
    successors = defaultdict(list)
    for word, next_word in pairwise([*words, words[0]]):
        successors[word].append(next_word)
    return words, successors


def generate_prose(rng: Random, word_count: int) -> str:
    """Sample a bigram Markov chain, so that words repeat as in English but sentences do not."""
    corpus, successors = _load_corpus()
    words = [rng.choice(corpus)]
    while len(words) < word_count:
        words.append(rng.choice(successors[words[-1]]))
    return " ".join(words)


def generate_identifier(rng: Random) -> str:
    return "-".join(re.findall(r"[a-z]+", generate_prose(rng, 2).lower()))


def _generate_timestamp(rng: Random) -> str:
    instant = datetime.fromtimestamp(1_790_000_000 + rng.randrange(10**7), UTC)
    return instant.strftime("%Y-%m-%dT%H:%M:%SZ")


def _join_records(generate_record: Callable[[], str], separator: str, size: int) -> str:
    """Join records until the length is within half a record of `size`."""
    text = record = generate_record()
    while len(text) + len(record) / 2 < size:
        record = generate_record()
        text += separator + record
    return text


def generate_document(rng: Random, size: int) -> str:
    def generate_section() -> str:
        return f"## {generate_prose(rng, 3)}\n\n{generate_prose(rng, rng.randint(20, 60))}"

    return _join_records(generate_section, "\n\n", size)


def generate_issue_list(rng: Random, size: int) -> str:
    repository = f"{generate_identifier(rng)}/{generate_identifier(rng)}"

    def generate_issue() -> str:
        number = rng.randrange(1, 9000)
        issue = {
            "id": rng.randrange(10**9),
            "number": number,
            "title": generate_prose(rng, rng.randint(4, 10)),
            "state": rng.choice(["open", "closed"]),
            "user": {"login": generate_identifier(rng), "id": rng.randrange(10**7)},
            "labels": [generate_identifier(rng) for _ in range(rng.randrange(3))],
            "html_url": f"https://example.com/{repository}/issues/{number}",
            "head_sha": rng.randbytes(20).hex(),
            "updated_at": _generate_timestamp(rng),
            "body": generate_prose(rng, rng.randint(10, 50)),
        }
        return json.dumps(issue, separators=(",", ":"))

    return f"[{_join_records(generate_issue, ',', size)}]"


def generate_log(rng: Random, size: int) -> str:
    def generate_line() -> str:
        level = rng.choice(["INFO", "INFO", "DEBUG", "WARN", "ERROR"])
        source = f"{generate_identifier(rng)}.py:{rng.randrange(900)}"
        message = generate_prose(rng, rng.randint(4, 14))
        return f'{_generate_timestamp(rng)}\t{level}\t{source}\t→ "{message}"'

    return _join_records(generate_line, "\n", size)


def generate_csv(rng: Random, size: int) -> str:
    def generate_row() -> str:
        name, city = generate_identifier(rng), rng.choice(["Zürich", "Lima", "東京", "Oslo"])
        return f"{name},{city},{rng.lognormvariate(4, 2):.2f},{_generate_timestamp(rng)}"

    return "name,city,amount,created_at\n" + _join_records(generate_row, "\n", size)
