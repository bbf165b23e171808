from django.apps import AppConfig


class Diagnostics(AppConfig):
    name = "diagnostics"

    def ready(self) -> None:
        from diagnostics.pipeline.reprocessing import after_consent_change
        from tenants.consent.services import consent_changed

        consent_changed.connect(after_consent_change)
