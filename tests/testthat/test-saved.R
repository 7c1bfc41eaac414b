# Without its token, Python must rebuild an object from its state.
from_rds <- function(x) {
  path <- tempfile(fileext = ".rds")
  saveRDS(x, path)
  copy <- readRDS(path)
  copy$token <- NULL
  copy
}

test_that("a fit's state is a file of the saved format", {
  fit <- trial_fit()
  path <- tempfile(fileext = ".cfl")
  writeBin(fit$state, path)
  loaded <- cfl_load(path)
  expect_equal(coef(loaded), coef(fit))
  expect_identical(loaded$labels, fit$labels)
})

test_that("a match that is rebuilt from its state gives the same answers", {
  needs_python()
  trial <- transform(make_trial(), school = rep(1:60, 10), w = rep(1:3, 200))
  for (matched in list(
    cfl_match(d ~ x0 + site, trial, caliper = c(0.2, x1 = 1), exact = "site", cluster = "school"),
    cfl_match(d ~ x0 + x1, trial, method = "ipw", weights = "w")
  )) {
    rebuilt <- from_rds(matched)
    expect_equal(tidy(cfl_effect(rebuilt, y)), tidy(cfl_effect(matched, y)))
    expect_equal(tidy(cfl_balance(rebuilt)), tidy(cfl_balance(matched)))
  }
})

test_that("a damaged state is refused", {
  fit <- from_rds(trial_fit())
  fit$state <- fit$state[1:500]
  expect_error(cfl_contrasts(fit), "This fit is damaged")
})

test_that("matches that release 0.1 wrote with saveRDS give the effects that they did", {
  old <- readRDS(test_path("release-0.1-matches.rds"))
  expect_output(print(old$matches$nearest), "logistic regression")
  needs_python()
  for (name in names(old$matches)) {
    effect <- cfl_effect(old$matches[[name]], y)
    expect_equal(coef(effect), coef(old$effects[[name]]))
    expect_s3_class(cfl_balance(old$matches[[name]]), "cfl_report")
  }

  # Weights from a logit have their own standard errors, so the score's source must be understood.
  weighted <- old$matches$weighted
  afresh <- cfl_match(d ~ x + g, weighted$data, method = "overlap")
  expect_equal(vcov(cfl_effect(weighted, y)), vcov(cfl_effect(afresh, y)))
})

test_that("a fit of 0.1 keeps its effects when a variable of its formula is gone", {
  fit <- readRDS(test_path("format1.rds"))
  stored <- tidy(fit)
  fit$terms <- terms(y ~ I(x0 > a_variable_that_is_gone))
  expect_identical(tidy(fit), stored)
  expect_identical(tidy(cfl_effects(fit)), stored)
})
