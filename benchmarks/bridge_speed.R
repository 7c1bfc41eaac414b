# A call from R beside the same call from Python, and the time for a table to cross.
library(cflstat)

simulate <- function(rows, columns) {
  set.seed(1)
  data <- as.data.frame(matrix(rnorm(rows * columns), rows))
  data$d <- rbinom(rows, 1, plogis(0.5 * data$V1 - 1.5))
  data$y <- (data$V1 > 0) + data$d * (data$V2 > 0) + rnorm(rows)
  data
}
seconds <- function(job) median(replicate(3, system.time(job())[["elapsed"]]))

stopifnot(cfl_ready())
python <- reticulate::import("cflstat", convert = FALSE)
codec <- reticulate::import("cflstat.data.r.codec", convert = FALSE)
send <- function(data) codec$decode(reticulate::r_to_py(cflstat:::encode(data)))
compare <- function(job, from_r, from_python) {
  both <- c(seconds(from_r), seconds(from_python))
  cat(sprintf("| %s | %.2f | %.2f | %.2f |\n", job, both[1], both[2], both[1] / both[2]))
}

cat("| Job | R s | Python s | Ratio |\n|---|---|---|---|\n")
data <- simulate(1e5, 10)
there <- send(data)
compare(
  "Macrostates and tests, 100,000 x 10",
  function() cfl(y ~ ., data, treatment = d, progress = FALSE),
  function() python$cfl("y ~ .", there, treatment = "d", progress = FALSE)
)
fit <- cfl(y ~ ., data, treatment = d, progress = FALSE)
fitted <- python$cfl("y ~ .", there, treatment = "d", progress = FALSE)
page <- tempfile()
compare("Its report", function() cfl_report(fit, page), function() fitted$report(page))
compare("Its graph", function() cfl_discover(data), function() python$discover(there))
data <- simulate(1e6, 10)
there <- send(data)
compare(
  "Macrostates, 1,000,000 x 10",
  function() cfl(y ~ . - d, data, progress = FALSE),
  function() python$cfl("y ~ . - d", there, progress = FALSE)
)
compare(
  "Matching, 1,000,000 x 10",
  function() cfl_match(d ~ . - y, data),
  function() python$match("d ~ . - y", there)
)
data <- simulate(1e6, 18)
cat(sprintf("\n1,000,000 x 20 cross to Python in %.2f s\n", seconds(function() send(data))))
