"""Monthly budgets, and what will be spent against them."""
