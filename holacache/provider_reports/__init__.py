"""Reads the providers' usage and cost reports. It runs where the admin key is, with no Django."""
