"""Where a prefix changed: between two bodies, and among the calls of a running agent."""
