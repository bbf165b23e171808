"""Hooks into frameworks that make the model call themselves."""
