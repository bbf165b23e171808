"""Changes to capabilities and prices, and a model's deletion."""
