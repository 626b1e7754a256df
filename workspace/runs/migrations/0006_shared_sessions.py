from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0005_lane_conversation_state"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="isolated_servers",
            field=models.TextField(default="[]"),
        ),
        migrations.AddField(
            model_name="run",
            name="shared_sessions",
            field=models.TextField(default="{}"),
        ),
    ]
