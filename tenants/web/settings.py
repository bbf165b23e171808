"""The frame of the pages under Settings."""

from typing import Any

from tenants.keys.roles import AUDITORS, READERS
from tenants.web.base import Action, Page
from tenants.web.tables import Table

_TABS = {
    "settings": ("Workspaces", READERS),
    "settings-keys": ("Keys", AUDITORS),
    "settings-members": ("Members", AUDITORS),
    "settings-consents": ("Consents", READERS),
    "settings-capabilities": ("Capabilities", READERS),
    "settings-prices": ("Prices", READERS),
    "settings-alerts": ("Alerts", AUDITORS),
    "settings-data": ("Data", READERS),
}


class Tab(Page):
    section, template = "settings", "tenants/web/settings.html"
    intro = ""
    # The label and the route of the form that adds a row.
    adds: tuple[str, str]

    def tables(self) -> dict[str, Table]:
        raise NotImplementedError

    def may_add(self) -> bool:
        return self.can_write

    def actions(self, **urls: str) -> dict[str, str]:
        return {label.replace("_", " ").capitalize(): url for label, url in urls.items()} if self.may_add() else {}

    def context(self) -> dict[str, Any]:
        tables = self.tables()
        tabs = [
            (label, self.url(route), label == self.title)
            for route, (label, roles) in _TABS.items()
            if self.role in roles
        ]
        links = {self.adds[0]: self.action(self.adds[1])} if self.may_add() else {}
        return {**tables, "tables": list(tables.values()), "tabs": tabs, "links": links}


class InSettings(Action):
    section = "settings"
