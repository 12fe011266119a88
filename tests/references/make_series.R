# Writes series.json: nlme and mgcv on correlated noise at uneven times, within three groups.
# Run it from this folder: Rscript make_series.R. It needs mgcv, nlme and jsonlite.
suppressMessages({library(mgcv); library(nlme)})
set.seed(2)
one <- function(g) {
  t <- sort(sample(100, 60))
  noise <- t(chol(0.75^abs(outer(t, t, "-")))) %*% rnorm(60)
  data.frame(g = g, t = t, w = sample(3, 60, TRUE), noise = 0.3 * noise)
}
d <- do.call(rbind, lapply(c("a", "b", "c"), one))
d$y <- round(sin(d$t / 12) + d$noise, 4)
d$v <- 1 / d$w
knots <- seq(min(d$t), max(d$t), length.out = 9)
correlation <- corCAR1(0.5, form = ~ t | g)
rho <- function(fit) unname(coef(fit$modelStruct$corStruct, unconstrained = FALSE))

line <- gls(y ~ t, d, correlation, varFixed(~v), method = "REML")
smooth <- gamm(y ~ s(t, bs = "cr", k = 9), data = d, knots = list(t = knots),
               correlation = correlation, method = "REML")
jsonlite::write_json(list(
  data = as.list(d[c("g", "t", "w", "y")]),
  knots = knots[2:8],
  line = list(rho = rho(line), sigma = line$sigma, table = unname(summary(line)$tTable[, 1:2])),
  smooth = list(rho = rho(smooth$lme), fitted = unname(fitted(smooth$gam)), edf = sum(smooth$gam$edf))
), "series.json", digits = I(13), auto_unbox = TRUE)
