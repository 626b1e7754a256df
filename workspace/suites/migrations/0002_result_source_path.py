from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("suites", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="result",
            name="source_path",
            field=models.TextField(default=""),
        ),
    ]
