"""The app's configuration. When a consent changes, it has calls and advice looked at again."""

from django.apps import AppConfig


class Diagnostics(AppConfig):
    name = "diagnostics"

    def ready(self) -> None:
        # These import models, which Django has loaded only now.
        from diagnostics.advice.consents import retire_consent_advice
        from diagnostics.pipeline.reprocessing import after_consent_change
        from tenants.consent.services import consent_changed

        consent_changed.connect(after_consent_change)
        consent_changed.connect(retire_consent_advice)
