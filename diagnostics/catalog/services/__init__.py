"""Changes to capabilities, prices and discounts, and a model's deletion."""
