model <- treat ~ age + educ + race + married + nodegree + re74 + re75

test_that("matching gives MatchIt's rows and effect", {
  data <- lalonde()
  ours <- data |> cfl_match(model, caliper = 0.2, exact = married, ties = "order")
  theirs <- MatchIt::matchit(model, data, caliper = 0.2, exact = ~married)
  matched <- MatchIt::match.data(theirs)
  expect_equal(ours$weights, unname(theirs$weights))
  expect_identical(rownames(cfl_match_data(ours)), rownames(matched))
  expect_true(all(data$treat[ours$pairs$treated] == 1, data$treat[ours$pairs$control] == 0))
  ours$token <- NULL
  expect_equal(unname(coef(cfl_effect(ours, re78))), coef(lm(re78 ~ treat, matched))[["treat"]])
  expect_equal(tidy(ours)$std_difference_after, unname(summary(theirs)$sum.matched[, 3]))
  expect_identical(cfl_effect(ours, "re78", ~ age + re74, by = married)$table$group, c("0", "1"))
  expect_identical(tidy(cfl_rosenbaum(ours, re78, 1:2))$gamma, c(1, 2))
  expect_length(ggplot2::layer_data(ggplot2::autoplot(ours), 4)$x, 20)
  bars <- ggplot2::layer_data(ggplot2::autoplot(ours, "overlap"), 2)
  expect_equal(sum(abs(bars$ymax - bars$ymin)), 200)
})

test_that("cfl() accepts a matchit object", {
  data <- lalonde()
  from_theirs <- cfl(re78 ~ age + re74, MatchIt::matchit(model, data))
  from_ours <- cfl(re78 ~ age + re74, cfl_match(model, data, ties = "order"))
  expect_identical(nobs(from_theirs), 370L)
  expect_equal(coef(from_theirs), coef(from_ours))
})

test_that("MatchIt's own methods are open, and R's seed is left alone", {
  data <- lalonde()
  set.seed(1)
  before <- .Random.seed
  ours <- cfl_match(model, data, "cem", engine = "MatchIt", engine_options = list(cutpoints = 3))
  expect_identical(.Random.seed, before)
  expect_equal(ours$weights, unname(MatchIt::matchit(model, data, "cem", cutpoints = 3)$weights))
})

test_that("matching can stay within macrostates", {
  fit <- trial_fit()
  matched <- cfl_match(d ~ x0, make_trial(), exact = fit, caliper = 0.3)
  expect_equal(unname(coef(cfl_effect(matched, y, by = fit))), c(0, 2), tolerance = 0.3)
})
