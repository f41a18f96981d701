# The R peers of fitting.py: Rscript fitting.R optimism|gam TRAIN.csv [TEST.csv]
suppressMessages({library(data.table); library(rms); library(mgcv)})
arguments <- commandArgs(trailingOnly = TRUE)
d <- fread(arguments[2], data.table = FALSE)
predictors <- setdiff(names(d), "y")

if (arguments[1] == "optimism") {
  set.seed(1)
  seconds <- system.time({
    model <- lrm(reformulate(predictors, "y"), d, x = TRUE, y = TRUE)
    found <- validate(model, B = 1000)
  })[["elapsed"]]
  answer <- c((found["Dxy", "index.corrected"] + 1) / 2, found["Slope", "index.corrected"])
} else {
  terms <- ifelse(startsWith(predictors, "s"), sprintf("s(%s, bs = 'cr', k = 5)", predictors), predictors)
  # bam's own threads help on some machines and not on others, so it gets the better of the two.
  seconds <- Inf
  for (threads in unique(c(1, parallel::detectCores()))) {
    took <- system.time(model <- bam(reformulate(terms, "y"), binomial, d, discrete = TRUE, nthreads = threads))
    seconds <- min(seconds, took[["elapsed"]])
  }
  test <- fread(arguments[3], data.table = FALSE)
  answer <- somers2(as.vector(predict(model, test)), test$y)[["C"]]
}
cat(jsonlite::toJSON(list(seconds = seconds, answer = answer), digits = 10, auto_unbox = TRUE), "\n")
