# Rscript dlnm.R FILE: the penalized distributed lag model of dlnm's vignette, on Chicago's deaths.
# It prints the seconds that the fit took, and then a line for each temperature: the cumulative rate
# ratio against 20 °C, with its 95% interval.
suppressMessages({
  library(dlnm)
  library(mgcv)
  library(splines)
})

d <- read.csv(commandArgs(TRUE)[1])
d$temperature <- (d$tmpd - 32) / 1.8
d$weekday <- factor(seq_len(nrow(d)) %% 7)
seconds <- system.time({
  basis <- crossbasis(
    d$temperature, lag = 21, argvar = list(fun = "ps", df = 9), arglag = list(fun = "ps", df = 10)
  )
  penalties <- cbPen(basis, addSlag = list(rep(0:1, c(6, 4))))
  fit <- gam(
    death ~ basis + ns(time, 7 * 14) + weekday, quasipoisson, d,
    paraPen = list(basis = penalties), method = "REML"
  )
})[["elapsed"]]

curve <- crosspred(basis, fit, cen = 20, at = seq(-24, 32, 2))
cat(seconds, "\n")
write.table(
  signif(cbind(curve$predvar, curve$allRRfit, curve$allRRlow, curve$allRRhigh), 6),
  row.names = FALSE, col.names = FALSE
)
