"""The pages for runs and the fleet, and the filters and charts that report pages share."""
