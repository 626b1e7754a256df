from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("gateway", "0001_initial"), ("runs", "0001_initial")]

    operations = [
        migrations.AddField(
            "keptturn",
            "run",
            models.ForeignKey("runs.run", models.CASCADE, null=True, related_name="+"),
        )
    ]
