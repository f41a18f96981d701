# The values in tests/validation/test_for_a_paper.py. Run from this folder: Rscript subgroups.R
i <- 1:600
a <- plogis(-3 + 3 * ((i * 37) %% 101) / 101)
b <- plogis(qlogis(a) * 0.7 + ((i * 11) %% 13) / 13 - 1)
site <- factor(i %% 3)
y <- as.integer(((i * 53) %% 97) / 97 < a * (1 + (site == 1)))
lp <- qlogis(a)
tight <- glm.control(epsilon = 1e-12)
print(anova(glm(y ~ lp, binomial, control = tight), glm(y ~ lp * site, binomial, control = tight), test = "Rao"), digits = 8)
paired <- function(x, z) print(c(mean(x - z), t.test(x, z, paired = TRUE)$stderr), digits = 8)
paired((y - b)^2, (y - a)^2)
benefit <- function(risk) (risk >= 0.2) * ifelse(y == 1, 1, -0.25)
paired(benefit(b), benefit(a))
