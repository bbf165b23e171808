"""The form for one block of policy settings. It has a field for each row of `SETTINGS`."""

import re
from typing import Any

from django import forms

from holacache_client.rules.settings import SETTINGS, ChoiceType, FlagType, NumberType, Setting
from tenants.policy.sharing import SHARE_EVERYTHING, SHARE_INSTRUCTIONS, SHARE_NOTHING, SUGGESTED_SHARING
from tenants.web import formats
from tenants.web.forms import Form

_INHERIT = ("", "Inherit")


class SettingsForm(Form):
    """The settings of one block. An empty field is inherited, and its cleaned value is None."""

    based_on = forms.CharField(widget=forms.HiddenInput)

    def __init__(self, data: Any, initial: dict[str, Any], offered_ttls: list[int], offers_ambient: bool) -> None:
        super().__init__(data, initial=initial)
        for name, setting in SETTINGS.items():
            self.fields[name] = _field_for(setting)
        self._offer_ttls(offered_ttls)
        self._explain_sharing()
        if offers_ambient:
            help_text = "The agent calls too rarely to read what it writes."
            self.fields["ambient"] = forms.BooleanField(required=False, help_text=help_text)

    def suggest_sharing(self) -> None:
        """For a first policy: put the choice beside the mode, and start it at the suggestion."""
        self.initial = {**self.initial, **SUGGESTED_SHARING}
        self.order_fields(["mode", "share_instructions", "sharing"])

    def _explain_sharing(self) -> None:
        self.fields["share_instructions"].help_text = f"Yes is suggested. {SHARE_INSTRUCTIONS.effect}"
        self.fields["sharing"].help_text = (
            f"For whatever is not shared as instructions. One session: {SHARE_NOTHING.effect}"
            " One principal: The same, for each end user."
            f" One workspace: {SHARE_EVERYTHING.effect}"
        )

    def _offer_ttls(self, ttls: list[int]) -> None:
        """Offer a choice of the TTLs that the models list, in place of a field for any number."""
        choices = [(ttl, formats.duration(ttl)) for ttl in ttls]
        current = self.initial.get("ttl_seconds")
        if current and current not in ttls:
            choices.append((current, f"{formats.duration(current)} (not supported)"))
        if choices:
            self.fields["ttl_seconds"] = _select(SETTINGS["ttl_seconds"], choices, int)
        else:
            del self.fields["ttl_seconds"]


class _SegmentIdsField(forms.Field):
    """A list of segment ids, typed with commas, semicolons or spaces between."""

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, list):
            return ", ".join(value)
        return value

    def to_python(self, value: Any) -> list[str] | None:
        return re.findall(r"[^\s,;]+", value or "") or None


def _field_for(setting: Setting) -> forms.Field:
    if isinstance(setting.type, ChoiceType):
        return _select(setting, list(setting.type.labels.items()), str)
    if isinstance(setting.type, FlagType):
        # Not a checkbox, which could not tell "no" from "inherit".
        widget = forms.NullBooleanSelect()
        widget.choices = [("unknown", "Inherit"), ("true", "Yes"), ("false", "No")]
        return forms.NullBooleanField(widget=widget, **_field_options(setting))
    if isinstance(setting.type, NumberType):
        return forms.IntegerField(
            min_value=setting.type.lowest, max_value=setting.type.highest, **_field_options(setting)
        )
    return _SegmentIdsField(**_field_options(setting))


def _select(setting: Setting, choices: list[Any], coerce: Any) -> forms.Field:
    choices = [_INHERIT, *choices]
    return forms.TypedChoiceField(choices=choices, coerce=coerce, empty_value=None, **_field_options(setting))


def _field_options(setting: Setting) -> dict[str, Any]:
    return {"label": setting.title, "help_text": setting.help, "required": False}
