# Writes families.json: R's estimates and standard errors on public data, of which it holds none.
# Run it from this folder, with BAYES_SPLINES_DATA set: Rscript make_families.R
# It needs mgcv, pscl, survival and jsonlite.
suppressMessages({library(mgcv); library(pscl); library(survival)})
public <- function(name) read.csv(file.path(Sys.getenv("BAYES_SPLINES_DATA"), paste0(name, ".csv")))
estimates <- function(fit, names) {
  Map(function(name) unname(c(coef(fit)[name], sqrt(diag(vcov(fit)))[name])), names)
}
found <- list()

fit <- gam(yield ~ temp + gravity + pressure, betar(), public("gasoline_yield"), method = "REML")
found$beta <- estimates(fit, c(temp = "temp", gravity = "gravity", pressure = "pressure"))

counts <- public("biochemists")
parts <- c(ment = "count_ment", kid5 = "count_kid5", "zero: ment" = "zero_ment")
found$zero_inflated_poisson <- estimates(zeroinfl(art ~ ment + kid5 | ment, counts), parts)
fit <- zeroinfl(art ~ ment + kid5 | ment, counts, dist = "negbin")
found$zero_inflated_negative_binomial <- estimates(fit, parts[1:2])

affairs <- public("affairs")
both <- c(age = "age", rating = "rating")
found$hurdle_gamma <- c(
  estimates(glm(affairs ~ age + rating, Gamma("log"), affairs, subset = affairs > 0), both),
  estimates(glm(affairs == 0 ~ rating, binomial, affairs), c("zero: rating" = "rating"))
)
fit <- survreg(Surv(affairs, affairs > 0, type = "left") ~ age + rating, affairs, dist = "gaussian")
found$censored <- c(estimates(fit, both), list(sigma = fit$scale * c(1, sqrt(vcov(fit)[4, 4]))))

survey <- public("world_values")
survey$level <- match(survey$poverty, c("Too Little", "About Right", "Too Much"))
fit <- gam(level ~ age + gender + country, ocat(R = 3), survey)
found$ordinal <- estimates(fit, c(age = "age", "gender[male]" = "gendermale", "country[USA]" = "countryUSA"))
found$cut <- diff(fit$family$getTheta(TRUE))

# mgcv's shash has other parameters, so what is compared is its centiles of the quakes' stations.
fit <- gam(list(stations ~ s(mag), ~ mag, ~ 1, ~ 1), shash(b = 1e-9, phiPen = 1e-9), public("quakes"))
at <- predict(fit, data.frame(mag = c(4.3, 4.7, 5.1)), type = "response")
found$shash <- sapply(c(0.03, 0.5, 0.97), function(q) unname(fit$family$qf(rep(q, 3), at, 1, 1)))
# Its distribution function at location 1, log scale 0.3, epsilon 0.6 and log delta -0.4.
found$shash_cdf <- shash()$cdf(c(-1, 1, 3, 9), matrix(c(1, 0.3, 0.6, -0.4), 4, 4, TRUE), 1, 1, FALSE)
jsonlite::write_json(found, "families.json", digits = I(10), auto_unbox = TRUE)
