"""Separate from the schema changes: PostgreSQL cannot alter a table with pending row triggers."""

from typing import Any

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def copy_loan_fields(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    # The type checker knows only current models, and this one was renamed later.
    loan_model: Any = apps.get_model("providers", "Loan")  # type: ignore[misc]
    loans = loan_model.objects.using(schema_editor.connection.alias)
    for loan in loans:
        loan.days.update(borrower_id=loan.borrower_id, provider=loan.provider)


class Migration(migrations.Migration):
    dependencies = [("providers", "0002_add_spending_borrower")]

    operations = [migrations.RunPython(copy_loan_fields)]
