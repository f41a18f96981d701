"""The MySurgeryRisk panel: a model for each complication, and mortality from their risks."""
