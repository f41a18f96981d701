"""MySurgeryRisk: from hospital records to a cohort, and from a cohort to a panel of risks."""
