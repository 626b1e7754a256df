import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Content",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("owner_id", models.BigIntegerField()),
                ("digest", models.BinaryField()),
                ("data", models.BinaryField()),
            ],
            options={
                "indexes": [models.Index(fields=["owner_id", "digest"], name="content_digest")],
            },
        ),
        migrations.CreateModel(
            name="Reference",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("referrer_id", models.UUIDField(null=True)),
                ("parent_id", models.BigIntegerField(null=True)),
                (
                    "content",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="references",
                        to="content.content",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("referrer_id__isnull", False)),
                        fields=["referrer_id", "content"],
                        name="reference_referrer",
                    ),
                    models.Index(
                        condition=models.Q(("parent_id__isnull", False)),
                        fields=["parent_id"],
                        name="reference_parent",
                    ),
                    models.Index(
                        condition=models.Q(("parent_id", None), ("referrer_id", None)),
                        fields=["id"],
                        name="reference_released",
                    ),
                ],
            },
        ),
    ]
