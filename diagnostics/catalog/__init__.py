"""Changes to a tenant's models and prices. They reach both policy and figures, so they live in this app."""
