"""The channel layer messages that a run's publisher sends to its subscribers."""

from typing import Literal, TypeAlias, TypedDict


class RunStoredMessage(TypedDict):
    """The run changed in the database, so subscribers must read it again."""

    type: Literal["run.stored"]


class RunChangesMessage(TypedDict):
    type: Literal["run.changes"]
    batches: list[tuple[str, int, str]]  # lane id, sequence number, changes as JSON text
    ended_at: dict[str, int] | None  # each lane's last sequence number, once the run has ended


RunMessage: TypeAlias = RunStoredMessage | RunChangesMessage
