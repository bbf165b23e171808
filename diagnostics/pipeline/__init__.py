"""The job: it prices each call, explains its loss, classifies it by consent, and sums it into the rollups."""
