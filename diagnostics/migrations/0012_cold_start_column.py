from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("diagnostics", "0011_latest_call_of_people")]

    operations = [migrations.AddField("eventrow", "cold_start", models.TextField(null=True))]
