# Rscript speed.R JOB FILE ROWS REPEATS: time one peer, and print the result as JSON.
# FILE holds doubles: each predictor's column, and then the response's.
arguments <- commandArgs(TRUE)
job <- arguments[1]
rows <- as.integer(arguments[3])
values <- matrix(readBin(arguments[2], "double", file.size(arguments[2]) / 8), nrow = rows)
data <- setNames(as.data.frame(values), c(c("x", "x2", "x3", "x4")[seq_len(ncol(values) - 1)], "y"))
rm(values)
package <- switch(job, brms_sigma = "brms", lme = "nlme", lmer = "lme4", "mgcv")
suppressMessages(library(package, character.only = TRUE))
# Debian's BH package leaves Boost's headers with the system's.
if (startsWith(job, "brms") && system.file("include", package = "BH") == "") {
  rstan::rstan_options(boost_lib = "/usr/include")
}

sample <- function(formula, ...) brm(formula, data, cores = 2, seed = 1, refresh = 0, silent = 2, ...)
run <- switch(job,
  gam = function() gam(y ~ s(x, k = 40), data = data, method = "REML"),
  bam = function() bam(y ~ s(x, k = 40), data = data, discrete = TRUE),
  gam_four = function() gam(y ~ s(x, k = 40) + s(x2, k = 40) + s(x3, k = 40) + s(x4, k = 40),
                            data = data, method = "REML"),
  bam_binary = function() bam(y ~ s(x, k = 20) + s(x2, k = 20) + s(x3, k = 20), data = data,
                              family = binomial(), discrete = TRUE),
  gamm = function() gamm(y ~ s(x, k = 20), random = list(x2 = ~1), method = "REML",
                         data = transform(data, x2 = factor(x2))),
  bam_curves = function() bam(y ~ s(x, k = 20) + s(x, x2, bs = "fs", k = 10), discrete = TRUE,
                              data = transform(data, x2 = factor(x2))),
  lme = function() lme(y ~ splines::ns(x, df = 5), random = ~ x | x2, data = data,
                       correlation = corCAR1(form = ~ x | x2),
                       control = lmeControl(returnObject = TRUE)),
  lmer = function() lmer(y ~ x + (1 | x2) + (1 | x3), data = data),
  brms_sigma = function() sample(bf(y ~ s(x, k = 20), sigma ~ s(x, k = 20)))
)
seconds <- c()
for (each in seq_len(as.integer(arguments[4]))) {
  start <- Sys.time()
  fit <- suppressWarnings(run())
  seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
ess <- "null"
if (startsWith(job, "brms")) {
  draws <- posterior::subset_draws(posterior::as_draws(fit), "^(b|bs|sds|s)_", regex = TRUE)
  ess <- min(posterior::summarise_draws(draws, "ess_bulk", "ess_tail")[, -1])
}
peak <- as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE)))
cat(sprintf('\n{"seconds": %g, "megabytes": %g, "ess": %s}\n', median(seconds), peak / 1024, ess))
