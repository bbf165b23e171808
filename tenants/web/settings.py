"""The frame of the pages under Settings."""

from typing import Any

from tenants.keys.roles import AUDITORS, READERS
from tenants.web.actions import Action
from tenants.web.base import NavLink, Page
from tenants.web.tables import Table

# By route: the tab's label, which is also its page's title, and the roles that see it.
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
    """A tab of Settings: an introduction, a button that adds a row, and tables."""

    section = "settings"
    template = "tenants/web/settings.html"
    intro = ""
    # The label and the route of the form that adds a row.
    adds: tuple[str, str]

    def tables(self) -> dict[str, Table]:
        raise NotImplementedError

    def may_add(self) -> bool:
        """Whether this member gets the button and the rows' actions."""
        return self.can_write

    def actions(self, **urls: str) -> dict[str, str]:
        """A row's links by label, where `end_all_reuse=` gives the label "End all reuse"."""
        if not self.may_add():
            return {}
        return {name.replace("_", " ").capitalize(): url for name, url in urls.items()}

    def context(self) -> dict[str, Any]:
        tables = self.tables()
        tabs = []
        for route, (label, roles) in _TABS.items():
            if self.role in roles:
                tabs.append(NavLink(label, self.url(route), is_current=label == self.title))
        links = {}
        if self.may_add():
            add_label, add_route = self.adds
            links[add_label] = self.action(add_route)
        # Each table is also there under its own name, by which it downloads as CSV.
        return {**tables, "tables": list(tables.values()), "tabs": tabs, "links": links}


class InSettings(Action):
    """A form that is opened from a tab of Settings."""

    section = "settings"
