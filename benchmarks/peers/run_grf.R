# Fit a default causal forest to each CSV named on the command line (columns y, d, covariates).
# The first argument is the known chance of treatment, or NA to estimate it.
arguments <- commandArgs(trailingOnly = TRUE)
chance <- if (arguments[1] == "NA") NULL else as.numeric(arguments[1])
cat("p_value,att\n")
for (file in arguments[-1]) {
  data <- read.csv(file)
  x <- as.matrix(data[setdiff(names(data), c("y", "d"))])
  forest <- grf::causal_forest(x, data$y, data$d, W.hat = chance, seed = 1)
  att <- grf::average_treatment_effect(forest, target.sample = "treated")
  cat(grf::test_calibration(forest)[2, 4], ",", att[[1]], "\n", sep = "")
}
