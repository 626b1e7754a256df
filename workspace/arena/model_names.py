"""Model names are case-insensitive. The first casing in the ratings is displayed."""

from collections.abc import Iterable

from workspace.arena.models import Source


class NameIndex:
    """Maps a name to the first casing that was added for it."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._canonical_names: dict[str, str] = {}
        for name in names:
            self.resolve_name(name)

    def resolve_name(self, name: str) -> str:
        """Return the first casing of `name`, adding `name` if it is new."""
        return self._canonical_names.setdefault(name.casefold(), name)


def load_model_names() -> NameIndex:
    rosters = Source.objects.order_by("pk").values_list("roster", flat=True)
    return NameIndex(name for roster in rosters for name in roster)


def deduplicate_names(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(NameIndex().resolve_name, names)))


def is_same_model(first_name: str, second_name: str) -> bool:
    return first_name.casefold() == second_name.casefold()
