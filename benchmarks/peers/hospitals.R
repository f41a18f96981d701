# A random intercept by glmer with its defaults. Usage: Rscript hospitals.R patients.csv
suppressMessages({library(lme4); library(jsonlite)})
patients <- read.csv(commandArgs(trailingOnly = TRUE)[1])
formula <- reformulate(c(grep("^x", names(patients), value = TRUE), "(1 | centre)"), "y")
used <- system.time(fit <- glmer(formula, patients, binomial))
cat(toJSON(list(
  seconds = used[["user.self"]] + used[["sys.self"]], coefficients = unname(fixef(fit)),
  sd = unname(getME(fit, "theta")), modes = ranef(fit)$centre[[1]], deviance = -2 * c(logLik(fit))
), digits = 12, auto_unbox = TRUE), "\n")
