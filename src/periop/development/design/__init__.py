"""From columns to a design matrix: predictors, their imputation and encoding, and their effects."""
