# Times pROC and rms for ../validation.py, which passes the table and the size of the bootstrap cohort.
suppressMessages({library(pROC); library(rms); library(data.table); library(jsonlite)})
arguments <- commandArgs(TRUE)
data <- fread(arguments[1])
small <- data[seq_len(as.integer(arguments[2]))]
curve_of <- function(y, p) roc(y, p, levels = 0:1, direction = "<")
timed <- function(work, peer, answer) {
  seconds <- system.time(force(answer))[["elapsed"]]
  list(work = work, peer = peer, seconds = seconds, answer = unname(answer))
}
cat(toJSON(list(
  timed("auroc", "pROC", ci.auc(curve_of(data$y, data$a))[c(2, 1, 3)]),
  timed("delong", "pROC", abs(roc.test(curve_of(data$y, data$a), curve_of(data$y, data$b))$statistic)),
  timed("bootstrap", "pROC", ci.auc(curve_of(small$y, small$a), method = "bootstrap", progress = "none")[c(1, 3)]),
  timed("calibration", "rms::val.prob", val.prob(data$a, data$y, pl = FALSE)[c("Brier", "Slope")])
), auto_unbox = TRUE, digits = NA))
