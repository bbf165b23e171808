"""The forms that have been sent, so that each acts once."""

from django.db import models


class Submission(models.Model):
    """One sending of a form. It is in the database so that all web processes know of it."""

    # The HMAC of the form's address and contents.
    digest = models.CharField(max_length=64, unique=True)
    time = models.DateTimeField(db_index=True)
    is_done = models.BooleanField(default=False)
