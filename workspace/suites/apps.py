from django.apps import AppConfig


class SuitesConfig(AppConfig):
    name = "workspace.suites"

    def ready(self) -> None:
        from workspace.runs.signals import run_ended, suite_lane_changed
        from workspace.suites import recording

        run_ended.connect(recording.record_finished_run)
        suite_lane_changed.connect(recording.record_run)
