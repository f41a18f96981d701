# Gold values for fitting. From this folder: Rscript fitting.R
suppressMessages({library(rms); library(rpart); library(mgcv); library(jsonlite)})
set.seed(2014)

n <- 1500
d <- data.frame(
  years = round(runif(n, 18, 95), 1), marker = round(runif(n, -2, 2), 3), noise = round(runif(n), 2),
  grade = sample(c("a", "b", "c", "d"), n, TRUE, c(0.4, 0.3, 0.2, 0.1)), flag = rbinom(n, 1, 0.3)
)
d$died <- rbinom(n, 1, plogis(
  -5 + 0.03 * d$years + 0.5 * d$marker^2 + 0.3 * d$marker + 0.7 * d$flag + c(a = 0, b = 0.9, c = 0.2, d = 1.5)[d$grade]
))
write.csv(d, "fitting.csv", row.names = FALSE, quote = FALSE)

exact <- glm.control(epsilon = 1e-14, maxit = 100)
fit <- function(formula, ...) glm(formula, binomial, d, control = exact, ...)
summarise <- function(model) {
  list(coefficients = unname(coef(model)), errors = unname(sqrt(diag(vcov(model)))), deviance = deviance(model))
}
whole <- died ~ years + marker + noise + grade + flag
gold <- list(
  versions = list(R = R.version.string, rms = format(packageVersion("rms")),
                  rpart = format(packageVersion("rpart")), mgcv = format(packageVersion("mgcv"))),
  glm = summarise(fit(whole)),
  offset = summarise(fit(died ~ flag + offset(marker))),
  bands = summarise(fit(died ~ cut(years, c(-Inf, 65, 80, Inf), right = FALSE) + grade * flag)),
  reduced = summarise(fit(died ~ years + marker + grade + flag)),
  grade_alone = c(summarise(fit(died ~ grade)), p = chisq.test(d$grade, d$died)$p.value)
)

# validate() draws each sample with sample(n, replace = TRUE). A string has a digit per row: how often it was drawn.
optimism <- function(formula, rows, resamples) {
  model <- lrm(formula, d[seq_len(rows), ], x = TRUE, y = TRUE, eps = 1e-10)
  set.seed(1)
  found <- rms::validate(model, B = resamples)
  set.seed(1)
  counts <- replicate(resamples, tabulate(sample(rows, replace = TRUE), rows))
  stopifnot(max(counts) < 10)
  list(counts = apply(counts, 2, paste, collapse = ""), auroc = found["Dxy", "optimism"] / 2,
       brier = found["B", "optimism"], slope = found["Slope", "index.corrected"])
}
gold$optimism <- list(continuous = optimism(whole, 1500, 8), discrete = optimism(died ~ grade + flag, 600, 12))

# On a 0/1 outcome the sum of squares is the Gini impurity, and this method does not prune by errors.
gold$trees <- lapply(list(c(40, 3), c(15, 5), c(100, 6)), function(rule) {
  tree <- rpart(whole, d, method = "anova", minbucket = rule[1], minsplit = 2 * rule[1], maxdepth = rule[2], cp = 0, xval = 0)
  leaves <- tree$frame[tree$frame$var == "<leaf>", ]
  list(min_leaf = rule[1], depth = rule[2], leaves = cbind(leaves$n, round(leaves$n * leaves$yval)))
})

smooth <- died ~ s(years, bs = "cr", k = 5) + s(marker, bs = "cr", k = 5) + grade + flag
first <- d[1:60, ]
gold$gam <- list(
  bam = unname(predict(bam(smooth, binomial, d, method = "fREML"), first)),
  gam = unname(predict(gam(smooth, binomial, d, method = "REML"), first)),
  ridge = unname(coef(bam(
    died ~ levels + numbers, binomial, method = "fREML", gamma = 2,
    data = list(died = d$died, levels = model.matrix(~ grade - 1, d), numbers = cbind(d$marker, d$flag)),
    paraPen = list(levels = list(diag(4)), numbers = list(diag(2)))
  )))
)
write(toJSON(gold, digits = 10, auto_unbox = TRUE), "fitting.json")
