# Rscript surfaces.R IN OUT ROWS K: mgcv's te() on each data set, as mean, lower and upper.
arguments <- commandArgs(TRUE)
suppressMessages(library(mgcv))
rows <- as.integer(arguments[3])
k <- as.integer(arguments[4])
values <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
sets <- array(values, c(rows, 3, length(values) / rows / 3))
bands <- apply(sets, 3, function(set) {
  data <- data.frame(x = set[, 1], z = set[, 2], y = set[, 3])
  fit <- predict(gam(y ~ te(x, z, k = c(k, k)), data = data, method = "REML"), se.fit = TRUE)
  c(fit$fit, fit$fit - 1.96 * fit$se.fit, fit$fit + 1.96 * fit$se.fit)
})
writeBin(as.vector(bands), arguments[2])
