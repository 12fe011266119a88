# Rscript prediction.R FAMILY TRAINING NEW REPEATS: time mgcv's predictions, and print JSON.
arguments <- commandArgs(TRUE)
suppressMessages(library(mgcv))
data <- read.csv(arguments[2])
new <- read.csv(arguments[3])
smooths <- y ~ s(x, k = 20) + s(z, k = 20)
reml <- function(formula, family) gam(formula, data = data, family = family, method = "REML")
# Where this mgcv lacks a family, the nearest that it has stands in.
fit <- suppressWarnings(switch(arguments[1],
  "gaussian, one smooth" = reml(y ~ s(x, k = 20), gaussian()),
  "gaussian" = reml(smooths, gaussian()),
  "gaussian, sigma" = reml(list(smooths, ~ s(x, k = 20)), gaulss()),
  "student_t" = reml(smooths, scat()),
  "shash" = reml(list(smooths, ~1, ~1, ~1), shash()),
  "gamma" = reml(smooths, Gamma("log")),
  "hurdle_gamma" = reml(smooths, Tweedie(1.5, "log")),
  "beta" = reml(smooths, betar()),
  "poisson" = reml(smooths, poisson()),
  "negative_binomial" = reml(smooths, nb()),
  "zero_inflated_poisson" = reml(smooths, poisson()),
  "zero_inflated_negative_binomial" = reml(smooths, nb()),
  "binomial" = reml(smooths, binomial()),
  "ordinal" = reml(smooths, ocat(R = 5))
))
run <- function() predict(fit, new, type = "response", se.fit = TRUE)
invisible(run())
seconds <- replicate(as.integer(arguments[4]), sum(system.time(run())[1:2]))
cat(sprintf('\n{"seconds": %g}\n', median(seconds)))
