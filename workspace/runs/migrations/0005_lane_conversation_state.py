from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0004_lane_sessions"),
    ]

    operations = [
        migrations.AddField(
            model_name="lane",
            name="auxiliary",
            field=models.TextField(default="null"),
        ),
        migrations.AddField(
            model_name="lane",
            name="step_states",
            field=models.TextField(default="null"),
        ),
    ]
