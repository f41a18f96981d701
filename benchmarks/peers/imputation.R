# mice with its defaults, for 5 iterations. Usage: imputation.R TABLE.csv OUTCOME DATASETS
suppressMessages({library(mice); library(jsonlite)})
given <- commandArgs(trailingOnly = TRUE)
patients <- read.csv(given[1], na.strings = "", stringsAsFactors = TRUE)
taken <- system.time(imputed <- mice(patients, m = as.integer(given[3]), maxit = 5, seed = 1, printFlag = FALSE))
found <- list(seconds = taken[["user.self"]] + taken[["sys.self"]])
if (imputed$m > 1) {
  model <- reformulate(setdiff(names(patients), given[2]), given[2])
  fits <- lapply(complete(imputed, "all"), function(each) glm(model, binomial, each))
  found$pooled <- pool(fits)$pooled[c("term", "estimate", "t", "b")]
}
cat(toJSON(found, auto_unbox = TRUE, digits = 8))
