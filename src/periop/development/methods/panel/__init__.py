"""A GAM for each complication, and a forest for mortality from their risks."""
