from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0003_rename_lane_pending_messages"),
        # SQLite copies a table to add a column, and the conversion makes that copy small.
        ("content", "0002_convert_inline_json"),
    ]

    operations = [
        migrations.AddField(
            model_name="lane",
            name="session",
            field=models.TextField(default="null"),
        ),
        migrations.AddField(
            model_name="lane",
            name="state",
            field=models.TextField(default="null"),
        ),
        migrations.AddField(
            model_name="run",
            name="auto_approve",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="run",
            name="is_imported",
            field=models.BooleanField(default=False),
        ),
    ]
