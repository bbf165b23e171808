"""Reads agents' own logs into events. It runs where the logs are, and takes only metadata."""
