fails <- function(code, message) expect_error(code, message, class = "cflstat_error")

# The regression that lm() and cfl_interaction_test() must agree on.
expect_as_lm <- function(formula, data) {
  data$side <- seq_len(nrow(data)) %% 2 == 0
  ours <- cfl_interaction_test(formula, data, treatment = "d", groups = "side", vcov = "classical")
  expect_equal(coef(ours)[["d"]], coef(lm(update(formula, ~ . + d * side), data))[["d"]])
}

with_labels <- function(trial) {
  trial$sex <- haven::labelled(1 + (trial$x1 > 0), c(male = 1, female = 2))
  days <- c(never = 0, monthly = 1, weekly = 4, daily = 30)
  trial$days <- haven::labelled(unname(days)[cut(trial$y, 4)], days)
  trial
}

test_that("labelled columns answer to codes and labels, from haven or from a file", {
  needs_python()
  trial <- with_labels(make_trial(300))
  expect_as_lm(as.numeric(days) ~ x0 + I(sex == 2), trial)
  haven::write_dta(trial, path <- tempfile(fileext = ".dta"))
  half <- function(x) x / 2
  for (data in list(trial, cfl_read(path)[300:1, ])) {
    fit <- cfl(
      y ~ I(sex == 2) + I(sex == "female") + half(as.numeric(days)),
      data,
      treatment = d,
      k = 2
    )
    means <- colSums(fit$profile$share * fit$profile[5:7])
    expect_equal(unname(means), c(rep(mean(trial$x1 > 0), 2), mean(as.numeric(trial$days)) / 2))
    expect_identical(tidy(cfl_effects(fit, by = sex == 2))$n[2], sum(trial$x1 > 0))
    fails(cfl_effects(fit, by = sex == "woman"), "no level of 'sex'")
  }
  fails(cfl(y ~ I(site == "North"), trial), "Did you mean 'north'")
  trial$score <- haven::labelled(replace(trial$x0, 1:9, -99), c(Refused = -99))
  for (formula in c(score ~ x1, y ~ log(score + 100), y ~ half(score))) {
    fails(cfl(formula, trial), "-99 \\('Refused'\\)")
  }
  trial$score <- haven::labelled_spss(unclass(trial$score), c(Refused = -99), na_values = -99)
  expect_identical(cfl(half(score) ~ x1, trial, k = 2)$nobs, 291L)
})

test_that("what a formula remembers reaches new rows, through either kind of file", {
  needs_python()
  trial <- make_trial(301)
  cube <- function(x) x^3
  limit <- median(trial$x1)
  fit <- cfl(
    y ~ I(x0 - mean(x0)) +
      log(abs(x1)) +
      splines::ns(x1, 3) +
      I(x1 > limit) +
      I(x0 > median(x0)) +
      cube(scale(x1)) +
      I(cube(x0) / sd(x0)) +
      factor(toupper(site)) +
      poly(cube(x0), 2),
    trial,
    treatment = d
  )
  limit <- 5
  some <- which(trial$x0 > 0.5 & trial$site != "north")
  cfl_save(fit, path <- tempfile())
  saveRDS(fit, rds <- tempfile())
  for (one in list(fit, readRDS(rds))) {
    expect_identical(predict(one, trial[some, ]), fit$labels[some])
  }
  fails(predict(cfl_load(path), trial), "calls cube\\(\\).*`functions`")
  loaded <- cfl_load(path, functions = list(cube = cube))
  expect_identical(predict(loaded, trial[some, ]), fit$labels[some])

  ranked <- cfl(y ~ rank(x0), trial, k = 2)
  expect_identical(predict(ranked, trial), ranked$labels)
  fails(predict(ranked, trial[some, ]), "depends on other rows")
})

test_that("a fit from a file runs no other code, and holds nobody's value", {
  needs_python()
  trial <- make_trial(301)
  top <- function(x, most) x / most
  edges <- quantile(trial$x1)
  formula <- y ~ top(x0, max(x0)) + splines::bs(x1, 4) + cut(x1, edges, include.lowest = TRUE)
  cfl_save(cfl(formula, trial, k = 2), path <- tempfile())
  bytes <- readBin(path, raw(), file.size(path))
  for (value in c(max(trial$x0), range(trial$x1), median(trial$x1))) {
    expect_length(grepRaw(writeBin(value, raw()), bytes, fixed = TRUE), 0)
    expect_length(grepRaw(substr(format(value, digits = 15), 1, 9), bytes, fixed = TRUE), 0)
  }
  loaded <- cfl_load(path)
  fails(predict(loaded, trial), "column 'top\\(x0, max\\(x0\\)\\)'.*cannot hold what it took")
  mark <- tempfile()
  loaded$r_code <- list("top(x0, max(x0))" = sprintf("x0 + file.create(%s)", deparse(mark)))
  fails(predict(loaded, trial), "calls file.create")
  expect_false(file.exists(mark))
})

test_that("crossed columns are crossed, however they are written", {
  needs_python()
  panel <- transform(make_trial(), id = rep(1:100, 6), year = rep(1:6, each = 100))
  panel <- transform(panel, region = id %% 4, d = 1 * (id > 40 & year > 3))
  expected <- coef(lm(y ~ d + x0 * site + factor(id) + factor(region):factor(year), panel))[["d"]]
  fits <- list(
    cfl(y ~ x0 * site, panel, treatment = d, absorb = ~ id + region:year, k = 1),
    cfl(y ~ x0 * site, panel, treatment = d, absorb = id + region^year, k = 1),
    cfl(y ~ x0 * site, panel, treatment = d, absorb = c("id", "region:year"), k = 1)
  )
  for (fit in fits) {
    expect_equal(unname(coef(cfl_ate(fit))), expected)
  }
  expect_match(cfl(y ~ x0, panel, treatment = d, cluster = ~ region:year)$text, "Clusters +24 of")
  fails(cfl(y ~ x0, panel, cluster = ~ region + year), "two-way")
  fails(cfl(y ~ x0, panel, treatment = d, absorb = ~ id[year]), "varying slopes")
  fails(cfl(y ~ x0, panel, treatment = d, absorb = ~ id - year), "joined by")
})

test_that("no part of an argument is ignored", {
  fit <- trial_fit()
  trial <- make_trial()
  surv <- function(time, status) structure(cbind(time, status), class = "Surv")
  fails(cfl(surv(y, d) ~ x0, trial), "censored duration")
  fails(cfl(y ~ x0 + x1^2, trial), "write I\\(x1\\^2\\)")
  fails(cfl(y ~ x0 - x1, trial), "inside I")
  fails(cfl_match(d ~ x0 - 1, trial), "intercept")
  fails(cfl_projection(fit, ~ x0 * x1), "joined by")
  fails(tidy(fit, estimand = "ATT"), "`estimand`")
  fails(confint(fit, levl = 0.9), "no argument `levl`")
  fails(cfl_report(fit, tempfile(), outcome = x0), "for a match")
  fails(cfl_effects(fit, data = trial[order(trial$x0), ]), "sorted")
  fails(cfl_ate(fit, outcome = x0, data = trial[order(trial$x0), ]), "sorted")
  fails(augment(fit, trial[order(trial$x0), ]), "sorted")
  expect_equal(
    coef(cfl_ate(fit, outcome = z, data = cbind(trial, z = trial$y))),
    coef(cfl_ate(fit))
  )
})

test_that("ids stay exact, and text is decoded or refused", {
  needs_python()
  trial <- make_trial(400)
  trial$id <- bit64::as.integer64("1200000000000000000") + rep(1:100, 4)
  expect_match(cfl(y ~ x0, trial, treatment = d, cluster = id)$text, "Clusters +100 of id")
  utils::write.csv(
    data.frame(id = trial$id[c(1, NA)], x = 1:2),
    path <- tempfile(fileext = ".csv"),
    row.names = FALSE
  )
  expect_identical(cfl_read(path)$id, trial$id[c(1, NA)])
  trial$site[trial$site == "north"] <- "gr\xf6\xdfe"
  fails(cfl(y ~ site, trial), "'site' has text that is not UTF-8")
  trial$site <- iconv(trial$site, "latin1", "UTF-8")
  expect_contains(names(cfl(y ~ site + x0, trial, k = 2)$profile), "site=gr\u00f6\u00dfe")
})

test_that("the control arm has a usual name, or is R's first", {
  needs_python()
  trial <- make_trial(200)
  contrast <- function(arms) tidy(cfl(y ~ x0, trial, treatment = arms[trial$d + 1], k = 1))$contrast
  expect_identical(contrast(c("none", "Training")), "Training - none")
  expect_identical(contrast(haven::labelled(c(2, 1), c(Yes = 1, No = 2))), "Yes - No")
  expect_identical(contrast(factor(c("old", "new"), c("old", "new"))), "new - old")
  expect_warning(found <- contrast(c("apple", "Banana")), "reference", class = "cflstat_warning")
  expect_identical(found, paste(rev(levels(factor(c("apple", "Banana")))), collapse = " - "))
  fails(contrast(c(2, 1)), "unclear")
})

test_that("calipers on covariates are MatchIt's, with either engine", {
  data <- lalonde()
  formula <- treat ~ age + educ + re74
  caliper <- c(0.3, age = 2, re75 = 0.5)
  units <- c(TRUE, FALSE, TRUE)
  theirs <- MatchIt::matchit(formula, data, caliper = caliper, std.caliper = units)
  for (engine in c("cflstat", "MatchIt")) {
    ours <- cfl_match(
      formula,
      data,
      caliper = caliper,
      std_caliper = units,
      ties = "order",
      engine = engine
    )
    expect_equal(ours$weights, unname(theirs$weights))
  }
})

test_that("a table that was sorted after the work is noticed, or does no harm", {
  data <- lalonde()
  made <- MatchIt::matchit(treat ~ age + log1p(re74), data)
  fails(as_cfl_match(made, data[order(data$re78), ]), "sorted or changed")
  fails(as_cfl_match(made, data[order(-data$treat, data$re78), ]), "sorted or changed")
  table <- data.table::as.data.table(data)
  match <- cfl_match(treat ~ age, table)
  before <- coef(cfl_effect(match, re78))
  data.table::setorder(table, re78)
  expect_identical(coef(cfl_effect(match, re78)), before)
})

test_that("no object depends on what ran since it was made", {
  needs_python()
  trial <- transform(make_trial(), site = seq_len(600) %% 60)
  match <- cfl_match(d == 1 ~ x0, trial, cluster = site, caliper = 0.5)
  learner <- reticulate::import("sklearn.linear_model")$Ridge()
  fit <- cfl(y ~ x0 + x1, trial, learner = learner, k = 2)
  before <- cfl(y ~ x0 + x1, match)$text
  for (seed in 1:5) {
    cfl_match(d ~ x0, trial, seed = seed, caliper = 0.5)
  }
  saveRDS(match, path <- tempfile())
  for (one in list(match, readRDS(path))) {
    expect_identical(cfl(y ~ x0 + x1, one)$text, before)
  }
  expect_identical(predict(fit, trial), fit$labels)
})

test_that("cflstat's own environment outranks a project's, and an old Python is passed over", {
  needs_python()
  skip_on_os("windows")
  home <- tempfile()
  project <- file.path(home, "project")
  dir.create(project, recursive = TRUE)
  python <- reticulate::py_config()$python
  skip_if(system2(python, c("-m", "venv", "--without-pip", file.path(project, ".venv"))) != 0)
  skip_if_not(file.symlink(dirname(dirname(python)), file.path(home, "r-cflstat")))
  code <- c(
    "Sys.unsetenv(c('RETICULATE_PYTHON', 'VIRTUAL_ENV'))",
    sprintf("setwd(%s)", deparse(project)),
    "cat(cfl_ready())"
  )
  expect_identical(in_new_process(code, paste0("WORKON_HOME=", home)), "TRUE")

  writeLines(c("#!/bin/sh", "exit 1"), old <- file.path(home, "python3"))
  Sys.chmod(old)
  expect_identical(usable_python(c(old, python)), python)
})

test_that("R's own functions see a condition on a labelled column as R gives it", {
  needs_python()
  trial <- with_labels(make_trial(300))
  trial$hours <- haven::labelled(round(10 * trial$y) - 50, c(none = 0))
  expect_as_lm(replace(hours, hours > 10, 10) ~ x0, trial)
  expect_as_lm(y ~ replace(x0, sex == 2, 0) + data.table::fifelse(sex == 1, x1, 0), trial)
  expect_as_lm(as.numeric(factor(days)) ~ x0, trial)
  scaled <- cfl(I(y / sd(y[sex == "male"])) ~ x0, trial, k = 2)$profile
  expect_equal(sum(scaled$share * scaled[[4]]), mean(trial$y) / sd(trial$y[trial$x1 <= 0]))
  trial$hours <- haven::labelled(replace(trial$y, 1:9, -99), c(Refused = -99))
  expect_identical(cfl(replace(hours, hours == -99, NA) ~ x0, trial, k = 2)$nobs, 291L)
})

test_that("new rows are coded as the fitted ones were, or are refused", {
  needs_python()
  trial <- make_trial(300)
  trial$grade <- cut(trial$y, quantile(trial$y), letters[4:1], include.lowest = TRUE)
  trial$span <- as.difftime(trial$x0, units = "days")
  fit <- cfl(y ~ as.numeric(grade) + as.numeric(span), trial, k = 3)
  cfl_save(fit, path <- tempfile())
  some <- which(trial$grade != "d")
  new <- transform(trial[some, ], grade = as.character(grade), span = `units<-`(span, "hours"))
  for (one in list(fit, cfl_load(path))) {
    expect_identical(predict(one, new), fit$labels[some])
  }

  trial$count <- replace(as.integer(trial$grade), 1:30, NA)
  imputed <- function(x) replace(x, is.na(x), median(x, na.rm = TRUE))
  fails(predict(cfl(y ~ imputed(count), trial, k = 2), trial[some, ]), "depends on other rows")
  limit <- 0
  is_high <- function(x) x > limit
  fit <- cfl(y ~ is_high(x0), trial, k = 2)
  limit <- 1
  fails(predict(fit, trial), "no longer gives")
})

test_that("a caliper on a duration is in its own unit", {
  needs_python()
  trial <- transform(make_trial(), span = as.difftime(10 * x1, units = "hours"))
  pairs <- cfl_match(d ~ x0, trial, caliper = c(span = 2), std_caliper = FALSE)$pairs
  expect_equal(
    10 * max(abs(trial$x1[pairs$treated] - trial$x1[pairs$control])),
    2,
    tolerance = 0.05
  )
})

test_that("an argument is read where it was written", {
  needs_python()
  trial <- transform(make_trial(), y2 = 2 * y, region = seq_len(600) %% 3, unit = seq_len(600) %% 7)
  match <- cfl_match(d ~ x0, trial, caliper = 0.5)
  name <- "y"
  effect <- function(name) coef(lapply(list(match), cfl_effect, outcome = name)[[1]])
  expect_equal(effect("y2"), 2 * effect("y"))
  fails((function(y) cfl_effect(match, y))("y2"), "also a variable that names")
  expect_equal(cfl_effect(match, y, adjust = x0 * x1), cfl_effect(match, y, adjust = ~ x0 * x1))
  fails(cfl_interaction_test(y ~ 1, trial, d, x1 > 0, absorb = region / unit), "joined by")
  fails(cfl_projection(trial_fit(), x0 + x1 + x0 * x1), "joined by")
  expect_equal(
    cfl_entropy(trial, region, given = c(d, site)),
    cfl_entropy(trial, "region", c("d", "site"))
  )
  expect_identical(cfl_discover(trial, ~ x0 + y, tiers = list(x0, y))$nodes, c("x0", "y"))
})

test_that("an argument that reads no column is evaluated once", {
  needs_python()
  trial <- make_trial(200)
  calls <- 0
  counted <- function(value) {
    calls <<- calls + 1
    value
  }
  sampling <- rep(1:2, 100)
  test <- cfl_interaction_test(y ~ 1, trial, counted("d"), x1 > 0, weights = counted(sampling))
  expect_identical(calls, 2)
  expect_equal(coef(test)[["d"]], coef(lm(y ~ d * I(x1 > 0), trial, weights = sampling))[["d"]])
})
