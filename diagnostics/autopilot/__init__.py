"""Applies advice, and takes it back, without being asked. Its tables are in `advice/models.py`."""
