"""The routes for capabilities, prices and a model's deletion."""
