"""The overview, the Spend page and the policy editor."""
