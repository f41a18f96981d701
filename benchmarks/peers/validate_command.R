# What an analyst would run on a file with an outcome y and two risks, a and b.
suppressMessages({library(data.table); library(pROC); library(rms)})
data <- fread(commandArgs(TRUE)[1])
curves <- lapply(data[, .(a, b)], function(risk) roc(data$y, risk, levels = 0:1, direction = "<"))
measure <- function(name) {
  unname(c(ci.auc(curves[[name]])[c(2, 1, 3)], val.prob(data[[name]], data$y, pl = FALSE)[c("Brier", "Slope")]))
}
z <- unname(roc.test(curves$b, curves$a)$statistic)
cat(jsonlite::toJSON(list(a = measure("a"), b = measure("b"), z = z), auto_unbox = TRUE, digits = NA), "\n")
