import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("arena", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="ImportRecord",
            fields=[
                (
                    "source",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="import_record",
                        serialize=False,
                        to="arena.source",
                    ),
                ),
                ("row_checksums", models.BinaryField()),
                ("replaced_keys", models.JSONField(default=list)),
            ],
        ),
    ]
