"""Rename the field without changing its column, which would rebuild the table on SQLite."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0002_call_state_and_previous_head"),
        ("history", "0002_index_follow_ups"),  # reads the field by its old name
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField("lane", "inbox", "pending_messages"),
                migrations.AlterField(
                    "lane", "pending_messages", models.TextField(db_column="inbox", default="[]")
                ),
            ]
        )
    ]
