"""Names the user messages of a run: scripted steps, and all others by their number."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from workspace.common.json_text import JsonObject
from workspace.run_types import BaseLane, SerializedUserMessage


def iter_user_messages(lane: BaseLane) -> Iterator[SerializedUserMessage]:
    """Yield the user messages after the prompt, so the first has message index 1."""
    for turn in lane["turns"]:
        yield from (message for message in turn.get("input", ()) if message["role"] == "user")


def count_user_messages(lane: BaseLane) -> int:
    """Count the messages that the lane's model was sent, including the prompt."""
    return 1 + sum(1 for _ in iter_user_messages(lane))


def get_message_text(message: SerializedUserMessage) -> str | None:
    """Return the text of `message`, or None if it has an attachment."""
    texts = [part.get("text") for part in message["parts"]]
    return None if None in texts else "".join(map(str, texts))


@dataclass(frozen=True, slots=True)
class MessageScript:
    """The first `step_count` messages are steps. If `is_automatic`, each lane gets its messages
    on its own, from steps or a simulated user, so lanes can have different numbers of them."""

    step_count: int
    is_automatic: bool

    def is_step(self, message_index: int) -> bool:
        return message_index < self.step_count

    def format_name(self, message_index: int) -> str:
        return f"{'step' if self.is_step(message_index) else 'message'} {message_index + 1}"


def build_message_script(lanes: Sequence[BaseLane], spec: JsonObject) -> MessageScript:
    """A follow-up or a fork's prompt can precede a step, so the texts decide what is a step."""
    prompts = [step["prompt"] for step in spec.get("steps") or ()]
    step_count = min(len(prompts), 1)
    for lane in lanes if prompts else ():
        pairs = zip(prompts[1:], iter_user_messages(lane), strict=False)
        for message_index, (prompt, message) in enumerate(pairs, 1):
            if get_message_text(message) != prompt:
                break
            step_count = max(step_count, message_index + 1)
    return MessageScript(step_count, bool(prompts or spec.get("simulated_user")))
