"""The routes for capabilities, prices, discounts and a model's deletion."""
