"""Multiple imputation by chained equations, and Rubin's rules for pooling what is found."""
