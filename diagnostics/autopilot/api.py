"""The routes that read and set a workspace's autopilot, and list its steps."""

from diagnostics.autopilot.record import AutopilotStepInfo, all_steps
from diagnostics.autopilot.switch import TUNABLE_SETTINGS, AutopilotSwitch, set_switch, switch_of
from tenants.api.fields import Choice, Flag, Input, Items
from tenants.api.pagination import Page, PageQuery, paginate
from tenants.api.views import TenantView, endpoint
from tenants.keys.roles import READERS, WRITERS

# A choice: long enough that a list with a wrong name is told which name that is.
_LONGEST_LIST = 20


class NewAutopilotSwitch(Input):
    enabled = Flag()
    settings = Items(Choice(TUNABLE_SETTINGS), _LONGEST_LIST, required=False)


class Switch(TenantView):
    @endpoint(READERS)
    def get(self) -> AutopilotSwitch:
        """Read whether the autopilot is on, and which settings it may change."""
        return switch_of(self.named_workspace())

    @endpoint(WRITERS, body=NewAutopilotSwitch)
    def put(self) -> AutopilotSwitch:
        """Turn the autopilot on or off.

        If `settings` is left out, it stays. Turning the autopilot off leaves its changes in the policy.
        """
        return set_switch(self.caller.actor, self.named_workspace(), **self.body)


class StepList(TenantView):
    @endpoint(READERS, query=PageQuery)
    def get(self) -> Page[AutopilotStepInfo]:
        """List what the autopilot has applied and undone, oldest first."""
        return paginate(self, all_steps().filter(workspace=self.named_workspace()), AutopilotStepInfo.of)
