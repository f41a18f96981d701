# Writes monitoring.json. Run in this folder: Rscript monitoring.R
library(jsonlite)
set.seed(1)

n <- 400
day <- sort(sample(1:1000, n, replace = TRUE))
risk <- round(plogis(rnorm(n, -2.2, 1.1)), 4)
died <- rbinom(n, 1, plogis(qlogis(risk) + 1.6 * (day / 1000 - 0.4)))

chart <- function(ratio, limit) {
  weights <- ifelse(died == 1, log(ratio / (1 - risk + ratio * risk)), log(1 / (1 - risk + ratio * risk)))
  values <- Reduce(function(s, w) max(0, ifelse(s >= limit, 0, s) + w), weights, 0, accumulate = TRUE)[-1]
  list(values = values, signals = I(which(values >= limit)))
}
chances <- 1
for (p in risk) chances <- c(chances * (1 - p), 0) + c(0, chances * p)
tails <- c(0.025, 0.975, 0.001, 0.999)
trend <- glm(died ~ I(day / 365.25), binomial, offset = qlogis(risk), control = list(epsilon = 1e-13))

cases <- round(exp(runif(25, 3, 9)))
expected <- round(cases * runif(25, 0.02, 0.06), 2)
deaths <- rpois(25, expected * exp(rnorm(25, 0, 0.35)))
pooled <- sum(deaths) / sum(cases)
spread <- function(z, variance) {
  ends <- quantile(z, c(0.1, 0.9))
  phi <- mean(pmin(pmax(z, ends[1]), ends[2])^2)
  w <- 1 / variance
  list(phi = phi, tau2 = (length(z) * phi - (length(z) - 1)) / (sum(w) - sum(w^2) / sum(w)))
}
ratios <- spread(2 * (sqrt(deaths) - sqrt(expected)), 1 / (4 * expected))
rates <- spread(2 * sqrt(cases) * (asin(sqrt(deaths / cases)) - asin(sqrt(pooled))), 1 / (4 * cases))
z <- qnorm(0.975)
ratios$additive <- expected * (1 + z * sqrt(1 / (4 * expected) + ratios$tau2))^2
ratios$multiplicative <- expected * (1 + z * sqrt(ratios$phi / (4 * expected)))^2
rates$additive <- cases * sin(asin(sqrt(pooled)) + z * sqrt(1 / (4 * cases) + rates$tau2))^2
rates$multiplicative <- cases * sin(asin(sqrt(pooled)) + z * sqrt(rates$phi / (4 * cases)))^2
ratios$ranges <- t(sapply(expected, function(mean) qpois(tails, mean)))
rates$ranges <- t(sapply(cases, function(size) qbinom(tails, size, pooled)))

write_json(list(
  version = R.version.string,
  operations = list(day = day, risk = risk, died = died),
  vlad = cumsum(risk - died), doubled = chart(2, 2.5), halved = chart(0.5, 2.5),
  ranges = sapply(tails, function(share) which(cumsum(chances) >= share)[1] - 1),
  trend = exp(c(coef(trend)[2], confint.default(trend)[2, ])),
  units = list(unit = 1:25, cases = cases, deaths = deaths, expected = expected),
  ratios = ratios, rates = rates
), "monitoring.json", auto_unbox = TRUE, digits = 10)
