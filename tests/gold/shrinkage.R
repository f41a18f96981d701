# Gold values for splines, penalties, FLIC and robust errors. From this folder: Rscript shrinkage.R
suppressMessages({library(rms); library(glmnet); library(jsonlite)})
d <- read.csv("fitting.csv", stringsAsFactors = TRUE)
d$flag <- factor(d$flag)
fit <- function(formula, data = d, ...) lrm(formula, data, x = TRUE, y = TRUE, eps = 1e-10, ...)
summarise <- function(model) list(coefficients = unname(coef(model)), errors = unname(sqrt(diag(vcov(model)))))
tests <- function(model) {
  found <- anova(model)
  list(names = trimws(rownames(found)), statistic = unname(found[, 1]), df = unname(found[, 2]))
}

curved <- died ~ rcs(years) + rcs(marker, 4) + noise + grade + flag
splines <- fit(curved)
crossed <- fit(died ~ rcs(marker, 3) * flag + years)
# Samples on which the rule for knots takes each of its turns.
samples <- list(
  three = list(d$years, 3), seven = list(d$years, 7), small = list(d$years[1:60], 4), few = list(round(d$marker), 3),
  zeros = list(pmax(d$marker, 0), 5), ends = list(pmin(pmax(d$years, 30), 80), 4), tied = list(round(d$noise^4, 1), 4)
)
knots <- lapply(samples, function(each) suppressWarnings(rcspline.eval(each[[1]], nk = each[[2]], knots.only = TRUE)))

small <- d[1:300, ]
plain <- died ~ years + marker + noise + grade + flag
x <- model.matrix(plain, d)[, -1]
lasso <- glmnet(x, d$died, "binomial", lambda = c(0.05, 0.02, 0.004), thresh = 1e-14)

# Firth's estimate by direct maximisation, and then the intercept alone by glm.
apart <- transform(small, died = ifelse(grade == "c", 0, died))
z <- model.matrix(~ marker + grade, apart)
penalised <- function(b) {
  p <- plogis(drop(z %*% b))
  sum(dbinom(apart$died, 1, p, log = TRUE)) + determinant(crossprod(z * sqrt(p * (1 - p))))$modulus / 2
}
firth <- optim(rep(0, 5), penalised, method = "BFGS", control = list(fnscale = -1, reltol = 1e-15, maxit = 1000))$par
flic <- coef(glm(apart$died ~ 1, binomial, offset = drop(z[, -1] %*% firth[-1])))

whole <- fit(plain, small)
factor <- 1 - whole$stats[["d.f."]] / whole$stats[["Model L.R."]]
shrunk <- factor * coef(whole)[-1]
repeated <- c(1:1500, 1:700, 1:300)
gold <- list(
  versions = list(rms = format(packageVersion("rms")), glmnet = format(packageVersion("glmnet"))),
  splines = c(summarise(splines), tests = list(tests(splines))),
  beyond = unname(predict(splines, data.frame(years = c(1, 119), marker = c(-9, 9), noise = 0, grade = "a", flag = "0"))),
  crossed = tests(crossed),
  knots = knots,
  ridge = summarise(fit(curved, penalty = 8)),
  best_ridge = pentrace(whole, 10^seq(-1, 2, 0.02))$penalty,
  lasso = unname(t(as.matrix(coef(lasso)))),
  flic = unname(c(flic, firth[-1])),
  uniform = unname(c(coef(glm(small$died ~ 1, binomial, offset = drop(whole$x %*% shrunk))), shrunk)),
  robust = summarise(robcov(fit(plain, d[repeated, ]), repeated))
)
writeLines(toJSON(gold, digits = 10, auto_unbox = TRUE, pretty = TRUE), "shrinkage.json")
