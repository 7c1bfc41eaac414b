round_trip <- function(frame) {
  bridge()
  codec <- reticulate::import("cflstat.data.r.codec", convert = FALSE)
  decode(reticulate::py_to_r(codec$encode(codec$decode(reticulate::r_to_py(encode(frame))))))
}

test_that("every column type survives the round trip", {
  needs_python()
  frame <- data.frame(
    double = c(1.5, NA, -Inf), integer = c(NA, 2L, .Machine$integer.max),
    logical = c(TRUE, NA, FALSE), text = c("NA", NA, "gr\u00f6\u00dfe"),
    factor = factor(c("b", NA, "b"), c("unused", "b")),
    ordered = ordered(c("low", "high", NA), c("low", "high")),
    date = as.Date(c("1950-02-03", NA, "2400-01-01")),
    time = as.POSIXct(c(NA, "2020-03-29 03:30:00", "1960-01-01 00:00:01"), "Europe/Paris"),
    span = as.difftime(c(1.5, 2, NA), units = "hours"),
    `a b` = NA, none = NA_character_, nothing = NA_integer_, empty = NA_real_, check.names = FALSE
  )
  for (rows in list(1:3, 1, integer())) {
    part <- `rownames<-`(frame[rows, ], NULL)
    expect_identical(round_trip(part), part)
  }
})

test_that("R has every option that Python has", {
  needs_python()
  bridge()
  python <- reticulate::import("cflstat")
  signature <- reticulate::import("inspect", convert = FALSE)$signature
  builtins <- reticulate::import_builtins()
  options_of <- function(f) unlist(builtins$list(signature(f)$parameters))
  elsewhere <- c(
    predict = "predict.cfl_fit", membership_for = "cfl_membership", summary = "summary.cfl_result",
    load_fit = "cfl_load", cfl = "cfl", plot = "autoplot.cfl_fit",
    soft_scores = NA, to_r = NA, matched_sample = NA,
    chart = NA, sheets = NA, tables = NA, page = NA, check_data = NA, whole_record = NA,
    matched_columns = NA
  )
  check <- function(name, f) {
    ours <- get(if (name %in% names(elsewhere)) elsewhere[[name]] else paste0("cfl_", name))
    theirs <- setdiff(options_of(f), c("self", "ax", if (name == "predict") "data"))
    expect_identical(setdiff(theirs, names(formals(ours))), character(), label = name)
  }
  is_function <- reticulate::import("inspect")$isfunction
  for (owner in list(python, python$graphs, python$Fit, python$Match)) {
    names <- grep("^[a-z]", unlist(builtins$dir(owner)), value = TRUE)
    for (name in setdiff(names, names(which(is.na(elsewhere))))) {
      member <- reticulate::py_get_attr(owner, name)
      if (is_function(member)) check(name, member)
    }
  }
})

test_that("errors and warnings are classed conditions in R's terms", {
  fit <- trial_fit()
  trial <- make_trial()
  fails <- function(code, message) {
    error <- expect_error(code, message, class = "cflstat_error")
    expect_no_match(conditionMessage(error), "Traceback|\n")
  }
  fails(cfl(y ~ x9, trial), "x9")
  fails(cfl(y ~ x0, trial, treatment = dd), "dd")
  fails(cfl(y ~ x0, trial, treatment = "dd"), "The closest is 'd'")
  fails(cfl(y ~ x0, trial, k = NA), "`k` is NA")
  fails(cfl(y ~ x0, trial, cluster = NA), "`cluster` must name a column")
  fails(cfl(y ~ x0, trial, target = "efect"), 'target = "efect" is not known')
  fails(cfl(y ~ x0 | site, trial), "absorb")
  fails(cfl(y ~ I(x0 * d), trial, treatment = d), "'d' is also a covariate")
  fails(cfl(y ~ rank(x0 * d), trial, treatment = d), "'d' is part of a covariate")
  fails(cfl(y ~ x0, transform(trial, x0 = I(as.list(x0)))), "'x0' is a list column")
  fails(cfl(y ~ x0, transform(trial, x0 = I(cbind(x0, x1)))), "'x0' is a matrix column")
  fails(predict(fit, trial["x1"]), "no column 'x0'")
  fails(predict(fit, transform(trial, site = "east")), "never saw: 'east'")
  fails(cfl_interaction_test(y ~ 1, trial, d, fit$labels), "cfl_heldout_labels\\(fit\\)")
  expect_error(cfl(y ~ x0, trial, tretment = "d"), "unused argument")
  few <- trial[-which(trial$d == 1)[1:99], ]
  expect_warning(cfl_match(d ~ x0, few, ratio = 3), "fewer than", class = "cflstat_warning")
})

test_that("a saved fit prints without Python and predicts in a new process", {
  fit <- trial_fit()
  saveRDS(list(fit, make_trial()), path <- tempfile())
  load <- sprintf("saved <- readRDS(%s)", deparse(path))
  printed <- in_new_process(
    c(load, "print(saved[[1]])", "invisible(tidy(saved[[1]]))", "invisible(cfl_ate(saved[[1]]))"),
    "RETICULATE_PYTHON=/absent/python"
  )
  expect_identical(printed, strsplit(fit$text, "\n")[[1]])
  code <- "cat(identical(predict(saved[[1]], saved[[2]]), saved[[1]]$labels))"
  expect_identical(in_new_process(c(load, code)), "TRUE")
})

test_that("a missing Python gets one diagnosis", {
  code <- c("cfl_doctor()", "cat(class(tryCatch(cfl_dataset('nsw'), error = identity))[1])")
  output <- paste(in_new_process(code, "RETICULATE_PYTHON=/absent/python"), collapse = " ")
  expect_match(output, "/absent/python.*install_cflstat.*cflstat_setup_error")
})

test_that("an interrupt stops a job, and no worker outlives R", {
  needs_python()
  skip_on_os("windows")
  output <- in_new_process(c(
    "fit <- cfl(re78 ~ age + re75, cfl_dataset('nsw'), k = 2, n_jobs = 2)",
    "system(paste('(sleep 2; kill -INT', Sys.getpid(), ')'), wait = FALSE)",
    "cat(tryCatch(cfl_stability(fit, 5000, FALSE), interrupt = function(i) 'interrupted'), '')",
    "cat(predict(fit, data.frame(age = 20, re75 = 0)) %in% 1:2, '')",
    "cat(length(reticulate::import('multiprocessing')$active_children()), 'workers\\n')"
  ))
  expect_null(attr(output, "status"))
  expect_match(output, "interrupted TRUE 0 workers", all = FALSE)
})
