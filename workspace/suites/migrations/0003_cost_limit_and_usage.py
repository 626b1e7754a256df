from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("suites", "0002_result_source_path")]

    operations = [
        migrations.AddField("result", "max_cost", models.FloatField(null=True)),
        migrations.AddField("result", "committed_cost", models.FloatField(default=0.0)),
        migrations.AddField("resultcase", "usage", models.TextField(default="{}")),
    ]
