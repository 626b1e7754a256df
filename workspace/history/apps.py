from django.apps import AppConfig
from typing_extensions import override


class HistoryConfig(AppConfig):
    name = "workspace.history"

    @override
    def ready(self) -> None:
        from workspace.history import indexing
        from workspace.runs.signals import run_created, run_ended

        run_created.connect(indexing.index_run)
        run_ended.connect(indexing.index_outcome)
        run_ended.connect(indexing.index_follow_ups)
