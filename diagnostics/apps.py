"""The app's configuration. It has the job look at calls again when a consent changes."""

from django.apps import AppConfig


class Diagnostics(AppConfig):
    name = "diagnostics"

    def ready(self) -> None:
        # These import models, which Django has loaded only now.
        from diagnostics.pipeline.reprocessing import after_consent_change
        from tenants.consent.services import consent_changed

        consent_changed.connect(after_consent_change)
