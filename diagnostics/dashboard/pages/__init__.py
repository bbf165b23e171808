"""The overview and the policy editor."""
