# Gold values for the validation statistics. From this folder: Rscript validation.R
suppressMessages({library(pROC); library(rms); library(jsonlite)})
set.seed(2020)

# Risks are rounded so that the file holds them exactly: to 7 places with no ties, to few values with many.
generate <- function(n, tied) {
  z <- rnorm(n, -2, 1.4)
  a <- 0.8 * z - 0.6 + rnorm(n, 0, 0.8)
  b <- 1.2 * z + 0.5 + rnorm(n, 0, 0.6)
  if (tied) { a <- round(a * 2) / 2; b <- round(b * 2) / 2 }
  data <- data.frame(y = rbinom(n, 1, plogis(z)), a = round(plogis(a), 7), b = round(plogis(b), 7))
  stopifnot(tied || !anyDuplicated(c(data$a, data$b)))
  data
}
curve_of <- function(y, p) roc(y, p, levels = 0:1, direction = "<")
exact <- function(x, n, level = 0.95) c(x / n, binom.test(x, n, conf.level = level)$conf.int)
wald <- function(fit) { k <- length(coef(fit)); c(coef(fit)[k], confint.default(fit)[k, ]) }

smooth <- function(y, p) {
  x <- qlogis(p)
  sorted <- sort(p)
  blend <- (seq_along(p) / length(p) + cumsum(sorted * (1 - sorted)) / sum(p * (1 - p))) / 2
  shares <- if (sum(y) >= 100) c(0.05, 0.35, 0.65, 0.95) else c(0.1, 0.5, 0.9)
  knots <- qlogis(sapply(shares, function(share) sorted[blend >= share][1]))
  fit <- lrm(y ~ rcs(x, knots), eps = 1e-10)
  distance <- abs(predict(fit, type = "fitted") - p)
  at <- predict(fit, data.frame(x = seq(min(x), max(x), length = 100)[c(1, 34, 67, 100)]), se.fit = TRUE)
  margin <- qnorm(0.975) * at$se.fit
  list(knots = plogis(knots), ici = mean(distance), e50 = median(distance), e90 = quantile(distance, 0.9),
       observed = plogis(at$linear.predictors), low = plogis(at$linear.predictors - margin),
       high = plogis(at$linear.predictors + margin))
}

hosmer_lemeshow <- function(y, p) {
  group <- cut(p, unique(c(-Inf, quantile(p, 1:9 / 10, type = 1), Inf)))
  observed <- xtabs(cbind(y, 1 - y) ~ group)
  expected <- xtabs(cbind(p, 1 - p) ~ group)
  statistic <- sum((observed - expected)^2 / expected)
  df <- nrow(observed)
  list(statistic = statistic, df = df, p = pchisq(statistic, df, lower.tail = FALSE),
       p_fitted = pchisq(statistic, df - 2, lower.tail = FALSE), n = rowSums(observed), events = c(observed[, 1]))
}

reclassification <- function(y, a, b) {
  with(improveProb(a, b, y), list(nri = c(nri, se.nri), events = c(nri.ev, se.nri.ev), non_events = c(nri.ne, se.nri.ne)))
}

gold <- function(data) with(data, {
  ra <- curve_of(y, a); rb <- curve_of(y, b)
  first <- seq_along(y) <= length(y) / 3
  paired <- roc.test(rb, ra, method = "delong", paired = TRUE)
  unpaired <- roc.test(curve_of(y[!first], a[!first]), curve_of(y[first], a[first]), method = "delong", paired = FALSE)
  measures <- c("tp", "fp", "fn", "tn", "sensitivity", "specificity", "ppv", "npv", "accuracy")
  at <- coords(ra, 0.1, input = "threshold", ret = measures)
  all <- coords(ra, "all", ret = measures)
  category <- function(p) findInterval(p, c(0.05, 0.1)) / 2
  tight <- glm.control(epsilon = 1e-14)
  ratio <- glm(y ~ I(a >= 0.1), binomial("log"), control = tight)
  list(
    data = as.list(data),
    auroc = ci.auc(ra)[c(2, 1, 3)], auroc_99 = ci.auc(ra, conf.level = 0.99)[c(2, 1, 3)],
    bootstrap = ci.auc(ra, method = "bootstrap", boot.n = 20000, progress = "none")[c(1, 3)],
    paired = list(z = paired$statistic, p = paired$p.value, interval = c(paired$conf.int)),
    unpaired = list(z = unpaired$statistic, p = unpaired$p.value),
    roc = list(points = length(ra$thresholds), sensitivity = sum(ra$sensitivities), specificity = sum(ra$specificities)),
    val_prob = as.list(val.prob(a, y, pl = FALSE)[c("Brier", "Slope", "Eavg", "E90", "Emax")]),
    in_the_large = wald(glm(y ~ offset(qlogis(a)), binomial, control = tight)),
    slope = wald(glm(y ~ qlogis(a), binomial, control = tight)),
    observed_expected = with(poisson.test(sum(y), sum(a)), c(estimate, conf.int)),
    smooth = smooth(y, a), hosmer_lemeshow = hosmer_lemeshow(y, a),
    at_10 = as.list(at), sensitivity_at_10 = exact(at$tp, at$tp + at$fn), ppv_at_10 = exact(at$tp, at$tp + at$fp),
    relative_risk_at_10 = exp(wald(ratio)),
    youden = as.list(tail(coords(ra, "best", best.method = "youden", ret = measures), 1)),
    accuracy = max(all$accuracy), sensitivity_at_90 = max(all$sensitivity[all$specificity >= 0.9]),
    net_benefit = sapply(c(0.05, 0.1, 0.5), function(t) mean((a >= t) * (y - (1 - y) * t / (1 - t)))),
    continuous = reclassification(y, a, b), categorical = reclassification(y, category(a), category(b))
  )
})

write_json(list(
  versions = list(R = as.character(getRversion()), pROC = as.character(packageVersion("pROC")),
                  rms = as.character(packageVersion("rms")), Hmisc = as.character(packageVersion("Hmisc"))),
  untied = gold(generate(400, FALSE)), tied = gold(generate(900, TRUE)),
  binomial = list(exact(0, 10), exact(3, 10), exact(10, 10), exact(317, 22631, 0.99))
), "validation.json", auto_unbox = TRUE, digits = NA)
