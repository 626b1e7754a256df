"""Rename the field without changing its column, which would rebuild the table on SQLite."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("gateway", "0003_update_captures")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField("keptturn", "sealed", "ciphertext"),
                migrations.AlterField(
                    "keptturn", "ciphertext", models.TextField(db_column="sealed")
                ),
            ]
        )
    ]
