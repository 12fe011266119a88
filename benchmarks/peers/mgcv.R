# Rscript mgcv.R: answer requests on standard input, one to a line, each with a line of numbers.
# A request has three fields, parted by tabs: "time" or "predict", a folder, and R code that fits a
# model to the data frame d. The folder holds data.csv and, to predict at, new.csv.
suppressMessages(library(mgcv))

read <- function(folder, name, ...) {
  read.csv(file.path(folder, name), stringsAsFactors = TRUE, na.strings = "", ...)
}
fit <- function(code, d) suppressWarnings(eval(str2lang(code)))

# The median of up to 21 warm fits, within about a second. A slow first fit stands alone.
median_seconds <- function(folder, code) {
  d <- read(folder, "data.csv")
  once <- function() {
    start <- Sys.time()
    fit(code, d)
    as.numeric(Sys.time() - start, units = "secs")
  }
  first <- once()
  if (first > 5) return(first)
  seconds <- once()
  while (length(seconds) < 3 || (length(seconds) < 21 && sum(seconds) < 1)) {
    seconds <- c(seconds, once())
  }
  median(seconds)
}

# The mean of the response at each new row.
predictions <- function(folder, code) {
  d <- read(folder, "data.csv")
  model <- fit(code, d)
  new <- read(folder, "new.csv", colClasses = sapply(d, class))
  means <- suppressWarnings(predict(model, new, type = "response", discrete = FALSE))
  as.matrix(means)[, 1]
}

requests <- file("stdin", "r")
while (length(line <- readLines(requests, 1))) {
  fields <- strsplit(line, "\t")[[1]]
  work <- switch(fields[1], time = median_seconds, predict = predictions)
  answer <- tryCatch(work(fields[2], fields[3]), error = function(error) {
    message("mgcv: ", conditionMessage(error))
    NaN
  })
  cat(sub("^NA$", "NaN", sprintf("%.10g", answer)), "\n")
  flush(stdout())
}
