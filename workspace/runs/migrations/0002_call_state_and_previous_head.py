from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="answer",
            name="error",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="answer",
            name="lease",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="answer",
            name="process",
            field=models.CharField(default="", max_length=300),
        ),
        migrations.AddField(
            model_name="lane",
            name="previous_head",
            field=models.UUIDField(null=True),
        ),
        migrations.AddIndex(
            model_name="answer",
            index=models.Index(
                condition=models.Q(("lease__isnull", False)), fields=["lease"], name="answer_leased"
            ),
        ),
    ]
