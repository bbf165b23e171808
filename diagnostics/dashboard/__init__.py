"""The pages that span features, and the URLs of all of a tenant's pages."""
