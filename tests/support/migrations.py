from django.apps import apps
from django.db.migrations.state import ProjectState


def get_migration_apps():
    """Return the models as a data migration sees them: their JSON columns are text."""
    return ProjectState.from_apps(apps).apps
