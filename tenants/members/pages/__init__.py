"""The pages for signing in, and for managing members."""
