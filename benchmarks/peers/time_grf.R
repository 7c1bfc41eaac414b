# As contenders.py, for grf's default causal forest with its average effect and calibration test.
arguments <- commandArgs(trailingOnly = TRUE)
chance <- if (arguments[2] == "NA") NULL else as.numeric(arguments[2])
run <- function(data) {
  x <- as.matrix(data[setdiff(names(data), c("y", "d"))])
  forest <- grf::causal_forest(x, data$y, data$d, W.hat = chance, seed = 1)
  grf::test_calibration(forest)
  grf::average_treatment_effect(forest)[[1]]
}
data <- read.csv(arguments[1])
ate <- run(data[1:400, ])
seconds <- replicate(as.integer(arguments[3]), system.time(ate <<- run(data))[["elapsed"]])
cat(sprintf('{"seconds": %f, "ate": %f}\n', median(seconds), ate))
