"""Rename the model without renaming its table."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("arena", "0003_move_owner_link_votes")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterModelTable("link", "arena_link"),
                migrations.RenameModel("Link", "VotingLink"),
            ]
        )
    ]
