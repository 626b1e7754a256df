"""Tracks the errors of lane commits that failed in this process and are being retried."""

from uuid import UUID

from workspace.run_types import SerializedError
from workspace.runtime.runtime import Component, get_runtime


class StorageErrors(Component):
    def __init__(self) -> None:
        self.errors_by_lane: dict[UUID, SerializedError] = {}


def get_storage_errors() -> dict[UUID, SerializedError]:
    return get_runtime().get_component(StorageErrors).errors_by_lane
