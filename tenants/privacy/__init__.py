"""People's names: whether emails are recorded, and which users have been erased."""
