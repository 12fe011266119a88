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
for (name in intersect(c("year", "idnum"), names(data))) data[[name]] <- factor(data[[name]])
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
  "Student-t" = function() reml(accel ~ s(times, k = 20), family = scat()),
  "gamma" = function() reml(
    wage ~ s(age, k = 20) + s(years.experience, k = 20), family = Gamma("log")
  )
)
repeats <- as.integer(arguments[4])
if (repeats > 1) invisible(suppressWarnings(run()))
seconds <- replicate(repeats, system.time(suppressWarnings(run()))[["elapsed"]])
cat(sprintf('\n{"seconds": %g}\n', median(seconds)))
