# Rscript everyday.R NAME FILE ROWS REPEATS: time mgcv on one everyday model, and print JSON.
arguments <- commandArgs(TRUE)
suppressMessages(library(mgcv))
data <- read.csv(arguments[2])
reml <- function(formula, ...) gam(formula, data = data, method = "REML", ...)
noisy <- function(y, x) {
  # gaulss keeps sigma above 0.01, so the response must not be tiny.
  data <- data.frame(y = as.numeric(scale(data[[y]])), x = data[[x]])
  gam(list(y ~ s(x, k = 20), ~ s(x, k = 20)), data = data, family = gaulss(), method = "REML")
}
for (name in intersect(c("year", "idnum", "Subject"), names(data))) data[[name]] <- factor(data[[name]])
run <- switch(arguments[1],
  "lidar, sigma" = function() noisy("logratio", "range"),
  "motorcycle, sigma" = function() noisy("accel", "times"),
  "line, sigma" = function() noisy("y", "x"),
  "fossil" = function() noisy("strontium.ratio", "age"),
  "ragweed" = function() reml(
    ragweed ~ year + s(day.in.seas, by = year, k = 20) + s(temperature, k = 20) + rain + wind.speed,
    family = nb()
  ),
  "trade union" = function() reml(
    union.member ~ s(wage, k = 20) + s(age, k = 20) + female, family = binomial()
  ),
  "bone density" = function() gamm(
    spnbmd ~ s(age, k = 20) + ethnicity, random = list(idnum = ~1), data = data, method = "REML"
  ),
  "cairo" = function() reml(temp ~ s(day.of.year, bs = "cc", k = 20) + s(time, k = 20)),
  "chicago" = function() reml(
    death ~ s(time, k = 20) + s(tmpd, k = 20) + pm10median + o3median, family = nb()
  ),
  "three smooths" = function() reml(y ~ s(a, k = 20) + s(b, k = 20) + s(c, k = 20)),
  "random slopes" = function() reml(
    Reaction ~ Days + s(Subject, bs = "re") + s(Subject, Days, bs = "re")
  ),
  "random curves" = function() reml(Reaction ~ s(Days, k = 8) + s(Days, Subject, bs = "fs", k = 8)),
  "te" = function() reml(depth ~ te(long, lat, k = c(10, 10))),
  "ti" = function() reml(depth ~ s(long, k = 10) + s(lat, k = 10) + ti(long, lat, k = c(6, 6))),
  "map" = function() reml(depth ~ s(long, lat, k = 100)),
  "te, counts" = function() reml(stations ~ te(mag, depth, k = c(6, 6)), family = nb()),
  "beta" = function() reml(yield ~ s(temp, k = 10) + gravity + pressure, family = betar()),
  "beta, 1,000 rows" = function() reml(y ~ s(x, k = 20), family = betar()),
  "zero-inflated" = function() reml(
    list(art ~ s(ment, k = 10) + kid5, ~ s(ment, k = 10)), family = ziplss()
  ),
  "ordinal" = function() reml(level ~ s(age, k = 20) + gender + country, family = ocat(R = 3)),
  "shash" = function() reml(
    list(spnbmd ~ s(age, k = 20), ~ s(age, k = 10), ~1, ~1), family = shash()
  ),
  "Student-t" = function() reml(accel ~ s(times, k = 20), family = scat()),
  "gamma" = function() reml(
    wage ~ s(age, k = 20) + s(years.experience, k = 20), family = Gamma("log")
  )
)
repeats <- as.integer(arguments[4])
if (repeats > 1) invisible(suppressWarnings(run()))
seconds <- replicate(repeats, system.time(suppressWarnings(run()))[["elapsed"]])
cat(sprintf('\n{"seconds": %g}\n', median(seconds)))
