# Writes r.json, the frozen output of R that the tests compare with.
# Run it from this folder: Rscript make.R. It needs mgcv, MASS and jsonlite.
suppressMessages({library(mgcv); library(splines)})
m <- MASS::mcycle
at <- c(5, 14.6, 20, 33.3, 50)
new <- data.frame(times = at)
hinges <- function(x, knots, degree) outer(x, knots, function(x, k) pmax(x - k, 0)^degree)

describe <- function(fit) list(
  table = unname(coef(summary(fit))), aic = AIC(fit), bic = BIC(fit),
  log_likelihood = as.numeric(logLik(fit)), r2_adjusted = summary(fit)$adj.r.squared,
  leverage = unname(hatvalues(fit)),
  confidence = unname(predict(fit, new, interval = "confidence")),
  prediction = unname(predict(fit, new, interval = "prediction"))
)
knots <- c(14, 21, 32)
m$w <- 1 + seq_len(nrow(m)) %% 4
line <- lm(accel ~ times, m)
stick <- lm(accel ~ times + hinges(times, knots, 1), m)
wider <- lm(accel ~ times + hinges(times, c(knots, 40), 1), m)
linear <- list(
  "piecewise(times, knots=[14, 21, 32])" = stick,
  "piecewise(times, knots=[14, 21, 32], degree=2)" =
    lm(accel ~ times + I(times^2) + hinges(times, knots, 2), m),
  "piecewise(times, knots=[14, 21, 32], degree=3)" =
    lm(accel ~ times + I(times^2) + I(times^3) + hinges(times, knots, 3), m),
  "s(times, knots=[14, 21, 32], penalty=None)" = lm(accel ~ bs(times, knots = knots), m),
  "s(times, k=9, degree=2, penalty=None)" = lm(accel ~ bs(times, df = 8, degree = 2), m),
  "s(times, basis='natural', knots=[14, 21, 32], penalty=None)" =
    lm(accel ~ ns(times, knots = knots), m),
  "s(times, basis='natural', k=8, penalty=None)" = lm(accel ~ ns(times, df = 7), m)
)
sums <- lower.tri(diag(4), diag = TRUE) * 1
plain <- function(x) matrix(x, nrow(x))

# mgcv on the same bases as ours: the same knots and, up to a factor, the same penalty.
inner <- seq(6, 54, by = 4)
ends <- range(m$times)
m$Z <- hinges(m$times, inner, 1)
step <- diff(ends) / 12
same_basis <- function(method) {
  control <- gam.control(newton = list(conv.tol = 1e-11), mgcv.tol = 1e-13)
  fit <- function(...) {
    g <- gam(..., data = m, method = method, control = control)
    list(fitted = unname(fitted(g)), edf = sum(g$edf), sigma = sqrt(g$sig2))
  }
  list(
    bspline = fit(accel ~ s(times, bs = "bs", k = 17),
                  knots = list(times = c(ends[1] - 3:0, inner, ends[2] + 0:3))),
    natural = fit(accel ~ s(times, bs = "cr", k = 15), knots = list(times = c(ends[1], inner, ends[2]))),
    difference = fit(accel ~ s(times, bs = "ps", k = 15), knots = list(times = ends[1] + step * (-3:15))),
    truncated = fit(accel ~ times + Z, paraPen = list(Z = list(diag(length(inner)))))
  )
}

# One simulated data set, with a response from each family around a known curve.
set.seed(1)
n <- 400
d <- data.frame(x = round(runif(n), 4), z = round(runif(n), 4), month = sample(0:11, n, TRUE),
                g = sample(c("a", "b", "c"), n, TRUE), site = sample(15, n, TRUE),
                size = sample(2:8, n, TRUE))
f <- sin(2 * pi * d$x)
d$gaussian <- f + rnorm(n, 0, 0.3)
d$student_t <- f + 0.3 * rt(n, 4)
d$poisson <- rpois(n, d$size * exp(f))
d$negative_binomial <- rnbinom(n, mu = d$size * exp(f), size = 4)
d$binomial <- rbinom(n, d$size, plogis(f))
d$gamma <- rgamma(n, shape = 1 / 0.09, scale = 0.09 * exp(f))
d$varying <- f + rnorm(n, 0, exp(-2 + 2 * d$x))
d$additive <- f + (2 * d$z - 1)^2 + cos(pi * d$month / 6) / 2 + (d$g == "b") +
  rnorm(15, 0, 0.4)[d$site] + rnorm(n, 0, 0.3)
d$grouped <- f * (d$g == "a") + 2 * d$x^2 * (d$g == "b") + rnorm(n, 0, 0.3)
d[7:15] <- signif(d[7:15], 6)
factors <- transform(d, g = factor(g), site = factor(site))
grid <- data.frame(x = seq(0.02, 0.98, length.out = 25), z = 0.5, month = 3, g = "a", site = 1, size = 1)
band <- function(formula, ...) {
  p <- predict(gam(formula, data = factors, method = "REML", ...), grid, se.fit = TRUE)
  list(link = as.matrix(unname(p$fit))[, 1], se = as.matrix(unname(p$se.fit))[, 1])
}
cuts <- seq(0.1, 0.9, by = 0.1)
additive <- gam(
  additive ~ s(x, bs = "cr", k = 11) + s(z, bs = "cr", k = 11) + s(month, bs = "cc", k = 7) + g +
    s(site, bs = "re"),
  data = factors, method = "REML", control = gam.control(newton = list(conv.tol = 1e-11)),
  knots = list(x = c(min(d$x), cuts, max(d$x)), z = c(min(d$z), cuts, max(d$z)), month = seq(0, 12, 2))
)

jsonlite::write_json(list(
  versions = list(R = R.version.string, mgcv = as.character(packageVersion("mgcv"))),
  at = at,
  lm = lapply(linear, describe),
  weighted = suppressWarnings(describe(lm(accel ~ times + hinges(times, knots, 1), m, weights = w))),
  slopes = list(estimate = drop(sums %*% coef(stick)[-1]),
                std_error = sqrt(diag(sums %*% vcov(stick)[-1, -1] %*% t(sums)))),
  anova = lapply(anova(line, stick, wider), function(column) column[-1]),
  bs = plain(suppressWarnings(predict(bs(m$times, knots = knots, intercept = TRUE), at))),
  ns = plain(predict(ns(m$times, knots = knots), c(-5, at, 70))),
  ksmooth = lapply(c(gaussian = "normal", box = "box"),
                   function(kernel) ksmooth(m$times, m$accel, kernel, 4, x.points = at)$y),
  same_basis = list(reml = same_basis("REML"), gcv = same_basis("GCV.Cp")),
  simulated = as.list(d),
  interaction = unname(coef(summary(lm(additive ~ x * g + z:g, factors)))),
  additive = list(fitted = unname(fitted(additive)), edf = sum(additive$edf)),
  grid = as.list(grid),
  bands = list(
    gaussian = band(gaussian ~ s(x, k = 20)),
    student_t = band(student_t ~ s(x, k = 20), family = scat()),
    poisson = band(poisson ~ s(x, k = 20) + offset(log(size)), family = stats::poisson()),
    negative_binomial = band(negative_binomial ~ s(x, k = 20) + offset(log(size)), family = nb()),
    binomial = band(cbind(binomial, size - binomial) ~ s(x, k = 20), family = stats::binomial()),
    gamma = band(gamma ~ s(x, k = 20), family = Gamma("log")),
    varying = band(list(varying ~ s(x, k = 20), ~ s(x, k = 20)), family = gaulss()),
    additive = band(additive ~ s(x, k = 20) + s(z, k = 20) + s(month, bs = "cc", k = 12) + g +
                      s(site, bs = "re"), knots = list(month = c(0, 12))),
    grouped = band(grouped ~ g + s(x, by = g, k = 20))
  )
), "r.json", digits = I(13), auto_unbox = TRUE)
