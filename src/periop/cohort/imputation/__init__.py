"""A cohort's missing answers, imputed here or elsewhere."""
