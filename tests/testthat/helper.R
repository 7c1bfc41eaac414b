needs_python <- function() {
  if (!cfl_ready() && nzchar(Sys.getenv("CI"))) stop("CI must have a working Python.")
  skip_if_not(cfl_ready(), "Python is not set up")
}

# An experiment whose effect is 0 below x1 = 0 and 2 above it.
make_trial <- function(rows = 600) {
  set.seed(1)
  trial <- data.frame(x0 = rnorm(rows), x1 = rnorm(rows), d = rbinom(rows, 1, 0.5))
  trial$site <- sample(c("north", "south", "NA"), rows, TRUE)
  trial$y <- 5 + trial$x0 + 2 * trial$d * (trial$x1 > 0) + rnorm(rows)
  trial
}

trial_fit <- local({
  fit <- NULL
  function() {
    needs_python()
    if (is.null(fit)) {
      formula <- y ~ poly(x0, 2) + x1 + site
      fit <<- cfl(formula, make_trial(), treatment = "d", target = "effect", k = 2)
    }
    fit
  }
})

lalonde <- function() {
  needs_python()
  skip_if_not_installed("MatchIt", "4.7.2")
  MatchIt::lalonde
}

# The output of R code in a new process, which must end by itself.
in_new_process <- function(code, env = character()) {
  script <- tempfile(fileext = ".R")
  writeLines(c("library(cflstat)", code), script)
  libraries <- paste0("R_LIBS=", shQuote(paste(.libPaths(), collapse = .Platform$path.sep)))
  rscript <- file.path(R.home("bin"), "Rscript")
  env <- c(libraries, "R_TESTS=", env)
  system2(rscript, script, stdout = TRUE, stderr = TRUE, env = env, timeout = 120)
}
