"""Rename the model without renaming its table."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("gateway", "0004_rename_ciphertext")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterModelTable("keptturn", "gateway_keptturn"),
                migrations.RenameModel("KeptTurn", "CachedReply"),
            ]
        )
    ]
