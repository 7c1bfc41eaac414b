test_that("R and Python give the same labels and estimates", {
  needs_python()
  nsw <- cfl_dataset("nsw")
  fit <- cfl(I(re78 - re75) ~ age + I(age^2) + educ, nsw, treatment = treat, seed = 3)
  python <- reticulate::py_run_string(local = TRUE, paste(
    "import cflstat as cs",
    "formula, data = 'I(re78 - re75) ~ age + I(age^2) + educ', cs.datasets.load('nsw')",
    "fit = cs.cfl(formula, data, treatment='treat', seed=3)",
    "labels, effects = fit.labels.to_list(), fit.effects().estimate.tolist()",
    "p = fit.heterogeneity().p_value",
    sep = "\n"
  ))
  expect_identical(fit$labels, python$labels)
  expect_equal(unname(coef(fit)), python$effects, tolerance = 1e-8)
  expect_equal(cfl_heterogeneity(fit)$p.value, python$p, tolerance = 1e-8)
})

test_that("tables and names of every kind give the same fit", {
  needs_python()
  trial <- make_trial(200)
  same <- function(fit) expect_equal(coef(fit), expected)
  expected <- coef(cfl(y ~ x0 + x1 + site, trial, treatment = "d"))
  arm <- "d"
  same(tibble::as_tibble(trial) |> cfl(y ~ ., treatment = d))
  same(cfl("y ~ . - extra", data.table::data.table(trial, extra = NA), treatment = arm))
  trial$d <- haven::labelled(trial$d, c(waiting = 0, trained = 1))
  trial$x1 <- haven::labelled_spss(trial$x1, c(refused = 99), na_values = 99)
  same(cfl(y ~ x0 + x1 + site, trial, treatment = ~d))
  trial$x1[1:3] <- 99
  expect_match(cfl(y ~ x1, trial, treatment = d)$text, "against control arm waiting.*3 rows lack")
})

test_that("formulas work as in lm", {
  needs_python()
  trial <- make_trial()
  trial$`old age` <- trial$x0 > 0
  cube <- function(x) x^3
  ours <- cfl_interaction_test(
    y ~ (x1 + factor(site))^2 + splines::ns(x0, 3) + cube(x1), trial,
    treatment = d, groups = `old age`, vcov = "classical"
  )
  theirs <- lm(y ~ d * `old age` + (x1 + factor(site))^2 + splines::ns(x0, 3) + cube(x1), trial)
  expect_equal(sort(unname(coef(ours))), sort(unname(coef(theirs))))
  expect_equal(confint(ours)["d:old age", ], confint(theirs)["d:`old age`TRUE", ])
  expect_identical(nobs(ours), nobs(theirs))
  profile <- cfl_profile(cfl(cbind(y, x1) ~ x0, trial, k = 2))
  expect_named(profile, c("macrostate", "n", "share", "y", "x1", "x0"))
})

test_that("the usual methods agree with one another", {
  fit <- trial_fit()
  trial <- make_trial()
  table <- tidy(fit)
  expect_gt(mean(fit$labels == 1 + (trial$x1 > 0)), 0.95)
  expect_equal(unname(sqrt(diag(vcov(fit)))), table$std.error)
  expect_equal(unname(confint(fit)[, 1]), table$conf.low)
  expect_true(all(confint(fit, level = 0.5)[, 1] > table$conf.low))
  expect_identical(predict(fit, trial[7, 4:1]), fit$labels[7])
  expect_identical(augment(fit)$.macrostate, cfl_heldout_labels(fit))
  expect_identical(glance(fit)$nobs, 600L)
  expect_equal(colSums(cfl_membership(fit)), c(`1` = 1, `2` = 1))
  summary <- modelsummary::modelsummary(list(fit, cfl_ate(fit, "ATE")), output = "data.frame")
  expect_contains(summary$term, c("macrostate 2", "ATE"))
})

test_that("every question is answered, also once Python has forgotten the fit", {
  fit <- trial_fit()
  fit$token <- NULL
  near <- function(result, truth) {
    table <- tidy(result)
    expect_true(all(abs(table$estimate - truth) < 4 * table$std.error))
  }
  near(cfl_effects(fit, outcome = c(y * 10, x0)), c(0, 20, 0, 0))
  near(cfl_ate(fit, method = "macrostates"), 1)
  near(cfl_contrasts(fit), 2)
  near(cfl_quantile_effects(fit, 0.5), c(0, 2))
  near(cfl_projection(fit, x1 > 0), c(0, 2))
  near(cfl_bootstrap(fit, 99, method = "rows"), c(0, 2))
  near(cfl_policy_value(fit, 2, cost = 1), c(0.5, 0.5))
  expect_lt(cfl_heterogeneity(fit, "distribution")$p.value, 0.001)
  expect_identical(sum(cfl_switch_table(fit)), 600L)
  reports <- list(cfl_diagnostics, cfl_overlap, cfl_detectable, cfl_sensitivity, cfl_balance)
  expect_identical(vapply(reports, function(f) nrow(tidy(f(fit))), 1L), c(2L, 2L, 1L, 3L, 12L))
})

test_that("a fit saved without data prints and predicts", {
  needs_python()
  fit <- cfl(y ~ x0 + site, trial <- make_trial(200), k = 2)
  cfl_save(fit, path <- tempfile())
  expect_identical(cfl_load(path)$text, fit$text)
  expect_identical(predict(cfl_load(path), trial), fit$labels)
})

test_that("effects in the user's groups are the means of the exported scores", {
  needs_python()
  trial <- make_trial()
  fit <- cfl(y ~ x0 + x1, trial, treatment = d, propensity = "design")
  scores <- cfl_scores(fit)[, "1 - 0"]
  table <- tidy(cfl_effects(fit, by = x1 > 0))
  expect_equal(table$estimate, as.vector(tapply(scores, trial$x1 > 0, mean)))
  errors <- tapply(scores, trial$x1 > 0, function(own) sd(own) / sqrt(length(own)))
  expect_equal(table$std.error, as.vector(errors))
  expect_equal(tidy(fit)$n, tabulate(fit$labels))
  treated <- tidy(cfl_effects(fit, estimand = "ATT"))
  expect_equal(sum(treated$share * treated$estimate), unname(coef(cfl_ate(fit, "ATT"))))

  fails <- function(code, message) expect_error(code, message, class = "cflstat_error")
  fails(cfl_effects(fit, by = y > 5), "'y' is no pre-treatment")
  fails(cfl_projection(fit, I(x0 * d)), "'d' is no pre-treatment")
  fails(cfl_effects(fit, by = fit$labels == 3), "cfl_heldout_labels")
  fails(cfl_interaction_test(y ~ 1, trial, d, predict(fit, trial)), "cfl_heldout_labels")
  fails(cfl_interaction_test(y ~ 1, augment(fit), d, .label), "cfl_heldout_labels")
  expect_s3_class(cfl_interaction_test(x0 ~ 1, trial, d, fit$labels), "cfl_test")
})

test_that("fresh rows validate a fit, a loaded fit and a fit to a match", {
  needs_python()
  trial <- make_trial(2400)
  old <- trial[1:1200, ]
  new <- trial[-(1:1200), ]
  near <- function(result) {
    expect_true(all(abs(coef(result) - c(0, 2)) < 4 * tidy(result)$std.error))
  }
  fit <- cfl(I(y - 5) ~ poly(x0, 2) + x1, old, treatment = d == 1, target = "effect", k = 2)
  near(found <- cfl_validate(fit, new))
  expect_equal(tidy(found)$n, tabulate(predict(fit, new)))
  expect_lt(found$interaction_test$p.value, 1e-6)
  expect_error(cfl_validate(fit, trial), "repeats rows", class = "cflstat_error")
  expect_error(cfl_validate(fit, new[new$d == 1, ]), "lack arm", class = "cflstat_error")

  cfl_save(cfl(y ~ x0 + x1, old, treatment = d, target = "effect", k = 2), path <- tempfile())
  near(cfl_validate(cfl_load(path), new))
  matched <- cfl(y ~ x0 + x1, cfl_match(d ~ x0, old, caliper = 0.2), target = "effect", k = 2)
  near(cfl_validate(matched, cfl_match(d ~ x0, new, caliper = 0.2)))
})

test_that("pairs give the paired standard error", {
  needs_python()
  pairs <- transform(make_trial(400), pair = rep(1:200, each = 2), d = rep(0:1, 200))
  pairs$y <- rep(3 * rnorm(200), each = 2) + pairs$d + rnorm(400)
  fit <- cfl(y ~ x0, pairs, treatment = d, propensity = "design", strata = pair)
  paired <- t.test(pairs$y[pairs$d == 1] - pairs$y[pairs$d == 0])
  expect_equal(tidy(cfl_ate(fit))$std.error, paired$stderr, tolerance = 0.03)
})

test_that("a fit that release 0.1 wrote with saveRDS keeps its numbers, and says whose they are", {
  fit <- readRDS(test_path("format1.rds"))
  expect_output(print(fit), "stored by cflstat 0.1")
  expect_output(print(cfl_effects(fit)), "stored by cflstat 0.1")
  expect_equal(unname(coef(fit)), c(0.124937836628, 1.849448333546))
  needs_python()
  expect_equal(coef(cfl_effects(fit, level = 0.9)), coef(fit))
  expect_equal(unname(coef(cfl_ate(fit, level = 0.9))), 0.908076465063)
  expect_identical(predict(fit, fit$data), fit$labels)
  expect_length(coef(cfl_effects(fit, by = x1 > 0)), 2)
})
