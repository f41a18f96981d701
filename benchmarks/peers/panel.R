# One fold of MySurgeryRisk with mgcv::bam and ranger. Usage: Rscript panel.R COHORT.csv PLAN.json
# The plan names the columns and the complications to fit. Reading the table and encoding are not timed.
suppressPackageStartupMessages({
  library(data.table)
  library(mgcv)
  library(ranger)
})
arguments <- commandArgs(TRUE)
plan <- jsonlite::fromJSON(arguments[2])
cohort <- fread(arguments[1], na.strings = "", colClasses = list(character = c(plan$nominal, plan$encoded)))
training <- !cohort$held_out
cpu <- function() sum(proc.time()[1:2])

auroc <- function(outcome, risk) {
  known <- !is.na(outcome)
  events <- sum(outcome[known])
  (mean(rank(risk[known])[outcome[known] == 1]) - (events + 1) / 2) / (sum(known) - events)
}

# The paper's log likelihood ratio. Training rows take theirs from the other tenths.
encode <- function(levels, outcome) {
  usable <- training & !is.na(outcome)
  levels[is.na(levels)] <- "missing"
  levels <- factor(ifelse(levels %in% names(which(table(levels[usable]) >= 100)), levels, "other"))
  tenth <- ifelse(usable, seq_along(levels) %% 10, -1)
  values <- numeric(length(levels))
  for (part in -1:9) {
    counts <- pmax(table(levels[usable & tenth != part], outcome[usable & tenth != part]), 0.5)
    ratios <- log(counts[, 2] / sum(counts[, 2])) - log(counts[, 1] / sum(counts[, 1]))
    values[tenth == part] <- ratios[as.integer(levels[tenth == part])]
  }
  values
}

numbers <- lapply(cohort[, plan$numeric, with = FALSE], function(x) {
  limits <- quantile(x[training], c(0.01, 0.99), na.rm = TRUE)
  x <- as.numeric(x)
  if (uniqueN(x) > 10) x <- pmin(pmax(x, limits[1]), limits[2])
  replace(x, is.na(x), mean(x[training], na.rm = TRUE))
})
categories <- lapply(cohort[, plan$nominal, with = FALSE], function(x) factor(replace(x, is.na(x), "missing")))
design <- as.data.frame(c(numbers, categories))
curved <- vapply(design, function(x) is.numeric(x) && uniqueN(x) > 10, TRUE)
terms <- c(sprintf("s(%s, bs = 'cr', k = 5)", names(design)[curved]), names(design)[!curved], plan$encoded)

fit_gam <- function(name, discrete) {
  design$outcome <- cohort[[name]]
  fitted <- training & !is.na(design$outcome)
  # bam cannot predict for a level that it has not seen.
  for (column in plan$nominal) {
    counts <- table(design[[column]][fitted])
    design[[column]][counts[design[[column]]] == 0] <- names(which.max(counts))
    design[[column]] <- droplevels(design[[column]])
  }
  for (column in plan$encoded) design[[column]] <- encode(cohort[[column]], design$outcome)
  start <- cpu()
  fit <- suppressWarnings(
    bam(reformulate(terms, "outcome"), binomial, design[training, ], discrete = discrete, use.chol = TRUE)
  )
  log_odds <- as.vector(predict(fit, design[!training, ]))
  list(seconds = cpu() - start, auroc = auroc(design$outcome[!training], log_odds), discrete = discrete)
}

# Which of bam's two methods is quicker depends on the number of linear terms, so the first fit tries both.
both <- lapply(c(TRUE, FALSE), fit_gam, name = plan$complications[1])
quicker <- both[[which.min(vapply(both, `[[`, 0, "seconds"))]]
gams <- c(list(quicker), lapply(plan$complications[-1], fit_gam, discrete = quicker$discrete))

# The forest is timed on periop's complication risks, so that a sample of the GAMs is enough.
risks <- as.data.frame(cohort[, plan$risks, with = FALSE])
deaths <- as.matrix(cohort[, plan$mortality, with = FALSE])
start <- cpu()
forest <- ranger(
  x = risks[training, ], y = factor(rowSums(deaths))[training], probability = TRUE, num.trees = 100,
  sample.fraction = 0.2, replace = FALSE, min.node.size = 100, num.threads = 1, seed = 1
)
first <- predict(forest, risks[!training, ], num.threads = 1)$predictions[, as.character(ncol(deaths))]
mortality <- list(seconds = cpu() - start, auroc = auroc(deaths[!training, 1], first))

cat(jsonlite::toJSON(list(gams = gams, forest = mortality), auto_unbox = TRUE, digits = NA), "\n")
