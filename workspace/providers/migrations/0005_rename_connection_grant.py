"""Rename the model without renaming its table."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("providers", "0004_remove_spending_loan")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterModelTable("loan", "providers_loan"),
                migrations.RenameModel("Loan", "ConnectionGrant"),
            ]
        )
    ]
