from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("providers", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            "spending",
            "borrower",
            models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False, null=True),
        ),
        migrations.AddField(
            "spending",
            "provider",
            models.CharField(max_length=60, default=""),
            preserve_default=False,
        ),
    ]
