"""The user messages that were sent after a run's prompt, as search terms."""

from collections.abc import Iterable

from workspace.history.terms import tokenize_text
from workspace.run_types import SerializedMessage

# Matches the stored JSON of a message list that has a user message.
USER_MESSAGE_JSON = '"role":"user"'
# PostgreSQL rejects a tsvector larger than 1 MB, and a character can take 4 bytes.
MAX_TERMS_LENGTH = 150_000


def add_follow_up_terms(terms: str, stored_inputs: Iterable[list[SerializedMessage]]) -> str:
    """Return `terms` plus the words of the user messages in `stored_inputs`."""
    new_terms = (
        word
        for stored_input in stored_inputs
        for message in stored_input
        if message["role"] == "user"
        for part in message["parts"]
        if part["type"] == "text"
        for word in tokenize_text(part["text"])
    )
    combined = " ".join(dict.fromkeys([*terms.split(), *new_terms]))
    return combined[: max(len(terms), MAX_TERMS_LENGTH)]
