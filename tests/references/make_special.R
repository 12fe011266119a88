# Rscript tests/references/make_special.R FOLDER > tests/references/special.json
# Fits by mgcv, nnet and metafor of the models in benchmarks/special_models.py. FOLDER holds rain.csv,
# votes.csv and bcg.csv, each written by MODELS[name].data().to_csv(..., index=False).
suppressMessages({
  library(mgcv)
  library(metafor)
})

read <- function(name) read.csv(file.path(commandArgs(TRUE)[1], name), stringsAsFactors = TRUE)
field <- function(name, x) sprintf('"%s": [%s]', name, paste(signif(x, 11), collapse = ", "))
part <- function(name, ...) sprintf('"%s": {%s}', name, paste(..., sep = ", "))

points <- expand.grid(
  y = c(0, 0.02, 0.7, 3, 40), mu = c(0.3, 5), power = c(1.1, 1.5, 1.9), phi = c(0.1, 2)
)
densities <- with(points, mapply(function(...) ldTweedie(...)[1], y, mu, power, phi))

rain <- gam(
  rain ~ s(forecast) + s(day, bs = "cc"), tw(), read("rain.csv"),
  knots = list(day = c(1, 366.25)), method = "REML"
)
rain_rows <- seq(1, nrow(rain$model), 100)
rain_fit <- predict(rain, rain$model[rain_rows, ], se.fit = TRUE)

d <- read("votes.csv")
linear <- nnet::multinom(vote ~ age + Europe + Blair + Hague + Kennedy + gender, d, trace = FALSE)
d$code <- as.integer(d$vote) - 1
terms <- ~ s(age) + s(Europe) + Blair + Hague + Kennedy + gender
smooth <- gam(list(update(terms, code ~ .), terms), multinom(K = 2), d)
vote_rows <- seq(1, nrow(d), 50)
chances <- predict(smooth, d[vote_rows, ], type = "response", se.fit = TRUE)

bcg <- read("bcg.csv")
pooled <- rma(effect, sei = error, data = bcg)
latitude <- rma(effect, sei = error, mods = ~Latitude, data = bcg)

cat("{\n", paste(
  part(
    "density", field("y", points$y), field("mu", points$mu), field("power", points$power),
    field("phi", points$phi), field("log density", densities)
  ),
  part(
    "rain", field("power", rain$family$getTheta(TRUE)), field("phi", rain$scale),
    field("rows", rain_rows - 1), field("log mean", rain_fit$fit), field("se", rain_fit$se.fit)
  ),
  part("linear votes", field("coef", t(coef(linear))), field("se", t(summary(linear)$standard.errors))),
  part(
    "smooth votes", field("rows", vote_rows - 1), field("chances", t(chances$fit)),
    field("se", t(chances$se.fit))
  ),
  part("pooled", field("coef", coef(pooled)), field("se", pooled$se), field("tau", sqrt(pooled$tau2))),
  part(
    "latitude", field("coef", coef(latitude)), field("se", latitude$se),
    field("tau", sqrt(latitude$tau2))
  ),
  sep = ",\n"
), "\n}\n", sep = "")
