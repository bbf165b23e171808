"""The Django project: settings, URLs, the command, and what holacache ships knowing about models."""
