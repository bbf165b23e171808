"""The Advice page with the autopilot's switch and record, and the form that sets the switch."""

from typing import Any

from django import forms
from django.http import HttpResponse

from diagnostics.advice.entries import place_of
from diagnostics.advice.models import Autopilot, AutopilotStep
from diagnostics.advice.pages import AdvicePage
from diagnostics.autopilot.record import all_steps
from diagnostics.autopilot.switch import TUNABLE_SETTINGS, set_switch, switch_of
from holacache_client.rules.durations import spell_duration
from holacache_client.rules.settings import SETTINGS
from tenants.web.actions import Action
from tenants.web.forms import Form
from tenants.web.tables import Cell, Table, when

# A choice: the steps that the page shows before "Show all".
_STEPS_SHOWN = 10


class AdviceWithAutopilot(AdvicePage):
    def context(self) -> dict[str, Any]:
        return super().context() | {"autopilot": self._switches(), "autopilot_steps": self._record()}

    def _switches(self) -> Table:
        table = Table("Autopilot", ["Workspace", "State"])
        turned_on = {row.workspace_id: row for row in Autopilot.objects.filter(enabled=True)}
        for workspace in self.selection.workspaces:
            state = Cell("Off", tone="plain", note="Advice waits for you to apply it.")
            label = "Turn on"
            if autopilot := turned_on.get(workspace.id):
                state = Cell("On", tone="good", note=_what_it_changes(autopilot))
                label = "Change"
            actions = {}
            if self.can_write:
                actions[label] = self.action("autopilot", workspace=workspace.slug)
            table.add(workspace.slug, state, actions=actions)
        return table

    def _record(self) -> Table:
        selection = self.selection
        labels = {f"advice__{name}": value for name, value in selection.target_labels.items()}
        table = Table("What the autopilot did", ["When", "Step"], shown=_STEPS_SHOWN)
        for step in all_steps().filter(workspace__in=selection.workspaces, **labels).order_by("-id"):
            workspace = step.workspace.slug
            subject = f"{workspace} · {place_of(step.advice.target).words}"
            revision_url = self.url("revision", workspace=workspace, revision=step.revision)
            words = f"{step.action.capitalize()} for {subject}: {_difference(step)}"
            table.add(when(step.created_at), Cell(words, url=revision_url, note=step.reason))
        return table


def _what_it_changes(autopilot: Autopilot) -> str:
    words = f"It may change: {', '.join(SETTINGS[name].title for name in autopilot.settings)}."
    if autopilot.left_alone:
        words += f" It leaves alone what a person edited: {'; '.join(autopilot.left_alone)}."
    return words


def _difference(step: AutopilotStep) -> str:
    differences = []
    for name in TUNABLE_SETTINGS:
        before, after = step.before[name], step.after[name]
        if before != after:
            differences.append(f"{SETTINGS[name].title} from {_duration(before)} to {_duration(after)}")
    return ", ".join(differences) or "the same settings stay in force"


def _duration(seconds: int | None) -> str:
    return spell_duration(seconds) if seconds else "none"


class SwitchForm(Form):
    enabled = forms.BooleanField(label="Apply advice without asking", required=False)
    ttl_seconds = forms.BooleanField(label="It may change TTLs", required=False)
    keep_alive_seconds = forms.BooleanField(label="It may change keep-alives", required=False)


class EditSwitch(Action):
    section = "advice"
    intro = (
        "The autopilot changes a seat at most once a week, within your consents and locks, and tells your alert"
        " channels why. It undoes a change that loses money, and leaves alone an entry that a person edited."
        " Turning it off leaves its changes in the policy."
    )

    def prepare(self) -> None:
        self.title = f"Autopilot in {self.workspace.slug}"

    def form(self, data: Any) -> forms.Form:
        # Whoever opens the form of an autopilot that is off has asked to turn it on.
        ticked = ["enabled", *(switch_of(self.workspace).settings or TUNABLE_SETTINGS)]
        return SwitchForm(data, initial=dict.fromkeys(ticked, True))

    def act(self, data: dict[str, Any]) -> HttpResponse:
        settings = [name for name in TUNABLE_SETTINGS if data[name]]
        switch = set_switch(self.actor, self.workspace, data["enabled"], settings)
        return self.done("The autopilot is on. It runs once a day." if switch.enabled else "The autopilot is off.")
