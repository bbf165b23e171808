"""Renames three models. Their tables keep their names, so this runs no SQL."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("diagnostics", "0002_storage")]

    operations = [
        migrations.AlterModelTable("Rework", "diagnostics_rework"),
        migrations.RenameModel("Rework", "ReprocessRequest"),
        migrations.AlterModelTable("Stream", "diagnostics_stream"),
        migrations.RenameModel("Stream", "WorkspaceCursor"),
        migrations.AlterModelTable("Study", "diagnostics_study"),
        migrations.RenameModel("Study", "ReplayJob"),
    ]
