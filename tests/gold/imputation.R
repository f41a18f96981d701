# Rscript tests/gold/imputation.R > tests/gold/imputation.json
suppressMessages({library(mice); library(jsonlite)})
set.seed(7)
n <- 150
age <- round(rnorm(n, 65, 12))
albumin <- round(48 - 0.15 * age + rnorm(n, 0, 4))
frail <- rbinom(n, 1, plogis((age - 70) / 10))
died <- rbinom(n, 1, plogis(1 + 0.03 * age - 0.11 * albumin + frail))
albumin[runif(n) < 0.2 + 0.2 * died] <- NA
frail[runif(n) < 0.25] <- NA
imputed <- mice(data.frame(age, albumin, frail, died), m = 4, printFlag = FALSE)
fits <- with(imputed, glm(died ~ age + albumin + frail, family = binomial, control = list(epsilon = 1e-13)))
pooled <- pool(fits)
cat(toJSON(list(
  long = complete(imputed, "long", include = TRUE),
  estimates = t(sapply(fits$analyses, coef)),
  standard_errors = t(sapply(fits$analyses, function(each) sqrt(diag(vcov(each))))),
  pooled = cbind(pooled$pooled[c("estimate", "t", "df", "fmi", "dfcom")], setNames(summary(pooled, conf.int = TRUE)[c("2.5 %", "97.5 %", "p.value")], c("low", "high", "p")))
), dataframe = "columns", digits = 12, na = "null"))
