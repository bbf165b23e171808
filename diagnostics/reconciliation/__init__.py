"""The providers' own usage and cost reports, set beside the calls that were reported."""
