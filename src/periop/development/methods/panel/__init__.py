"""A GAM for each complication, and death at each horizon."""
