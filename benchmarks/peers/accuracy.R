# Rscript accuracy.R IN OUT ROWS K BASIS: fit each data set in IN, and write its mean and 95% band.
# Both files are doubles: x then y for each data set, and mean, lower, upper for each.
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)
rows <- as.integer(arguments[3])
k <- as.integer(arguments[4])
sets <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), nrow = 2 * rows)
bands <- apply(sets, 2, function(set) {
  data <- data.frame(x = head(set, rows), y = tail(set, rows))
  p <- predict(gam(y ~ s(x, k = k, bs = arguments[5]), data = data, method = "REML"), se.fit = TRUE)
  c(p$fit, p$fit - qnorm(0.975) * p$se.fit, p$fit + qnorm(0.975) * p$se.fit)
})
writeBin(as.vector(bands), arguments[2])
