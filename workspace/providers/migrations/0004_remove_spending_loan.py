from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("providers", "0003_copy_spending_borrower")]

    operations = [
        migrations.RemoveConstraint("spending", "one_day"),
        migrations.RemoveField("spending", "loan"),
        migrations.AlterField(
            "spending",
            "borrower",
            models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False),
        ),
        migrations.AddConstraint(
            "spending",
            models.UniqueConstraint(fields=["borrower", "provider", "day"], name="one_day"),
        ),
        migrations.CreateModel(
            "ObservedCost",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "spending",
                    models.ForeignKey(
                        "providers.spending",
                        models.CASCADE,
                        related_name="observed_costs",
                        db_index=False,
                    ),
                ),
                ("model", models.CharField(max_length=300)),
                ("max_nanodollars", models.BigIntegerField(default=0)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=["spending", "model"], name="one_observed_cost")
                ]
            },
        ),
    ]
