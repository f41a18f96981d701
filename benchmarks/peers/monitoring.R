# Each unit's VLAD, CUSUMs and exact 95% range, as an analyst would write them.
library(data.table)

highest <- function(died, risk, ratio) {
  total <- most <- 0
  for (weight in died * log(ratio) - log1p((ratio - 1) * risk)) {
    total <- total + weight
    if (total < 0) total <- 0
    if (total > most) most <- total
    if (total >= 4.5) total <- 0
  }
  most
}

predicted <- function(risk) {
  size <- ceiling(sum(risk) + 5 * sqrt(sum(risk)) + 5)
  chances <- c(1, numeric(size))
  for (p in risk) chances <- chances * (1 - p) + c(0, chances[-(size + 1)]) * p
  findInterval(c(0.025, 0.975), cumsum(chances), left.open = TRUE)
}

seconds <- system.time({
  operations <- setorder(fread(commandArgs(TRUE)[1]), unit, date)
  answers <- operations[, as.list(c(
    sum(risk - died), highest(died, risk, 2), highest(died, risk, 0.5), predicted(risk)
  )), by = unit]
})[["elapsed"]]
cat(jsonlite::toJSON(list(seconds = seconds, answers = as.matrix(answers[, -1])), auto_unbox = TRUE, digits = 10), "\n")
