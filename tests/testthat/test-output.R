test_that("every plot builds, and shows the fit's numbers", {
  skip_if_not_installed("ggplot2")
  fit <- trial_fit()
  for (kind in c("profile", "outcome", "balance", "calibration", "importance", "splits")) {
    expect_s3_class(ggplot2::ggplotGrob(ggplot2::autoplot(fit, kind)), "gtable")
  }
  points <- function(plot) ggplot2::layer_data(plot, length(plot$layers))
  expect_equal(points(ggplot2::autoplot(fit))$x, unname(coef(fit)))
  bars <- points(ggplot2::autoplot(fit, covariate = site))
  expect_equal(sum(bars$ymax), 4 * 100)
  expect_error(plot(cfl_diagnostics(fit)), "no plot", class = "cflstat_error")
  expect_error(plot(fit, "profil"), "'profile'", class = "cflstat_error")
})

test_that("files are read, and tables and reports written", {
  fit <- trial_fit()
  trial <- make_trial()[c("x0", "d", "y")]
  utils::write.csv2(trial, path <- tempfile(fileext = ".csv"), row.names = FALSE)
  expect_equal(cfl_read(path, decimal = ","), trial)
  expect_match(cfl_table(fit, "latex"), sprintf("%.3f", coef(fit)[[2]]), fixed = TRUE)
  expect_match(cfl_table(cfl_contrasts(fit), "html"), "macrostate 2 - 1")
  expect_match(cfl_table(data.frame(a = "50% <b>"), "html"), "50% &lt;b&gt;")
  page <- function(path) paste(readLines(path), collapse = "")
  expect_match(page(cfl_report(fit, tempfile())), "poly(x0, 2)", fixed = TRUE)
  matched <- cfl_match(d ~ x0, trial, replace = TRUE)
  expect_match(page(cfl_report(matched, tempfile(), outcome = y)), "<h2>Effects")
})

test_that("a Parquet folder stands in for the data", {
  needs_python()
  skip_if_not(reticulate::py_module_available("dask"))
  trial <- make_trial()[c("x0", "x1", "d", "y")]
  dir.create(folder <- tempfile())
  reticulate::r_to_py(trial)$to_parquet(file.path(folder, "part.parquet"))
  fit <- cfl(y ~ ., folder, treatment = d, k = 2)
  expect_equal(coef(fit), coef(cfl(y ~ ., trial, treatment = d, k = 2)))
  expect_identical(predict(fit, folder), predict(fit, trial))
})
