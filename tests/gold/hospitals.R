# Writes hospitals.csv and hospitals.json. Run in this folder: Rscript hospitals.R
suppressMessages({library(jsonlite); library(metafor); library(lme4); library(pROC)})
set.seed(17)

sizes <- c(A = 420, B = 260, C = 510, D = 180, E = 330, F = 240, G = 390, H = 25)
hospital <- rep(names(sizes), sizes)
age <- round(rnorm(length(hospital), 62, 14))
urgent <- rbinom(length(hospital), 1, 0.3)
score <- -2.7 + 0.06 * (age - 62) + 1.1 * urgent
shift <- setNames(rnorm(8, 0, 0.6), names(sizes))
slope <- setNames(rnorm(8, 1, 0.4), names(sizes))
died <- rbinom(length(hospital), 1, plogis(-2.3 + shift[hospital] + slope[hospital] * (score + 2.3)))
died[hospital == "H"] <- 0
d <- data.frame(hospital, age, urgent, risk = round(plogis(score), 4), died)
write.csv(d, "hospitals.csv", row.names = FALSE, quote = FALSE)

pooled <- function(y, v, back = identity) {
  fit <- rma(y, v, method = "REML", test = "adhoc", control = list(threshold = 1e-12, maxiter = 1000, stepadj = 0.5))
  found <- list(estimate = back(c(fit$b)), low = back(fit$ci.lb), high = back(fit$ci.ub), tau2 = fit$tau2, i2 = fit$I2 / 100)
  if (length(y) < 3) return(found)
  ends <- predict(fit, pi.type = "riley")
  c(found, prediction_low = back(ends$pi.lb), prediction_high = back(ends$pi.ub))
}
performance <- function(risk) {
  parts <- split(data.frame(died = d$died, risk), d$hospital)
  n <- sapply(parts, nrow); o <- sapply(parts, \(p) sum(p$died)); e <- sapply(parts, \(p) sum(p$risk))
  curves <- lapply(parts[o > 0], \(p) roc(p$died, p$risk, direction = "<", quiet = TRUE))
  area <- sapply(curves, \(r) c(auc(r)))
  lines <- lapply(parts[o > 0], \(p) glm(died ~ qlogis(risk), binomial, p, control = list(epsilon = 1e-14)))
  half <- 0.5 * (o == 0)
  list(
    auroc = pooled(qlogis(area), sapply(curves, var) / (area * (1 - area))^2, plogis),
    observed_expected = pooled(log((o + half) / (e + half)), (1 - (o + half) / (n + 2 * half)) / (o + half), exp),
    calibration_slope = pooled(sapply(lines, \(f) coef(f)[[2]]), sapply(lines, \(f) vcov(f)[2, 2]))
  )
}
left_out <- numeric(nrow(d))
for (name in names(sizes)) {
  fit <- glm(died ~ age + urgent, binomial, d[d$hospital != name, ], control = list(epsilon = 1e-14))
  left_out[d$hospital == name] <- predict(fit, d[d$hospital == name, ], type = "response")
}

mixed <- function(formula) {
  fit <- glmer(formula, d, binomial, control = glmerControl("bobyqa", tolPwrss = 1e-12, optCtrl = list(rhoend = 1e-9)))
  modes <- ranef(fit, condVar = TRUE)$hospital
  list(
    coefficients = I(unname(fixef(fit))), sd = unname(getME(fit, "theta")), deviance = -2 * c(logLik(fit)),
    errors = I(unname(sqrt(diag(as.matrix(suppressWarnings(vcov(fit, use.hessian = FALSE))))))),
    modes = modes[[1]], mode_errors = sqrt(c(attr(modes, "postVar")))
  )
}
analyses <- lapply(c(2, 3, 4, 6, 12, 40), \(k) {
  v <- exp(runif(k, -5, 0)); y <- rnorm(k, 0.5, sqrt(v + (k %% 4 > 0) * 0.3))
  list(values = y, variances = v, pooled = pooled(y, v))
})
counts <- lapply(c(0.6, 0), \(spread) {
  e <- runif(25, 0.5, 6); o <- rpois(25, e * exp(rnorm(25, 0.2, spread)))
  fit <- glmer(o ~ offset(log(e)) + (1 | unit), data.frame(o, e, unit = 1:25), poisson,
               control = glmerControl("bobyqa", tolPwrss = 1e-12, check.conv.singular = "ignore", optCtrl = list(rhoend = 1e-9)))
  error <- sqrt(c(as.matrix(suppressWarnings(vcov(fit, use.hessian = FALSE)))))
  other <- rma.glmm(measure = "IRLN", xi = o, ti = e, test = "t")
  list(
    observed = o, expected = e, metafor = exp(c(other$b, other$ci.lb, other$ci.ub)),
    lme4 = list(estimate = exp(unname(fixef(fit))), standard_error = error, tau2 = unname(getME(fit, "theta"))^2)
  )
})

write_json(list(
  counts = counts,
  analyses = analyses, validation = performance(d$risk), left_out = performance(left_out),
  offset = mixed(died ~ offset(qlogis(risk)) + (1 | hospital)), crude = mixed(died ~ (1 | hospital)),
  fitted = mixed(died ~ age + urgent + (1 | hospital))
), "hospitals.json", digits = 12, auto_unbox = TRUE, pretty = TRUE)
