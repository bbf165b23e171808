"""The model cards, and the settings pages for capabilities and prices."""
