"""The large tables (events, rollups and findings) and their queries."""
