# x0 causes y. x1 only reflects a hidden cause, so imposing it changes nothing.
outcome_of <- function(x0, hidden) stats::rbinom(length(x0), 1, 0.1 + 0.55 * x0 + 0.25 * hidden)

test_that("observational macrostates merge into causal ones", {
  needs_python()
  set.seed(1)
  seen <- data.frame(x0 = rbinom(4000, 1, 0.5), x1 = rbinom(4000, 1, 0.5))
  seen$y <- outcome_of(seen$x0, seen$x1)
  fit <- cfl(I(y == 1) ~ factor(x0) + x1, seen, epsilon = 0.04)
  plan <- cfl_plan_experiment(fit)
  expect_identical(predict(fit, plan$profiles), plan$profiles$macrostate)
  trial <- plan$profiles[rep(seq_along(plan$rows), plan$profiles$assign), ]
  trial$y <- outcome_of(trial$x0, rbinom(plan$total, 1, 0.5))
  expect_equal(predict(cfl_causal_macrostates(fit, trial), seen), seen$x0 + 1)

  expect_identical(tidy(cfl_importance(fit))$covariate, c("factor(x0)", "x1"))
  expect_lt(cfl_within_test(fit, x0)$p.value, 0.001)
  expect_equal(cfl_outcome_macrostates(fit)$labels, seen$y + 1)
  expect_lt(max(tidy(cfl_deviations(fit))$worst, tidy(cfl_regularity(fit))$upper), 0.05)
  expect_identical(cfl_sweep(fit, 3:4)$labels[["4"]], fit$labels)
})

test_that("exact partitions take R's arrays and functions", {
  needs_python()
  means <- outer(0:1, c(0, 0, 2), "+")
  chances <- rbind(c(0.6, 0.2, 0.2), c(0.2, 0.6, 0.2))
  found <- cfl_exact_partitions(c(0.5, 0.5), chances, function(y) pnorm(y, means), bins = 0:1)
  expect_identical(found$causal, c(1L, 1L, 2L))
  expect_equal(found$p_y_do_x[, 1], colMeans(pnorm(0, means)))
  expect_true(cfl_coarsens(found))
  expect_false(cfl_coarsens(found, "observational", "causal"))
})

test_that("graphs are found and tested", {
  needs_python()
  set.seed(1)
  data <- data.frame(a = rnorm(1500), b = rnorm(1500), e = rnorm(1500))
  data$c <- data$a + data$b + rnorm(1500)
  graph <- cfl_discover(data, forbidden = data.frame("e", "c"), tiers = list(c("a", "b"), "c"))
  expect_identical(cfl_compare(graph, "a -> c; b -> c; e")$shd, 0L)
  expect_identical(cfl_d_separations(graph$adjacency)$given["c", "a", "b"], FALSE)
  expect_gt(cfl_graph_test(graph, data)$p.value, 0.01)
  expect_identical(nrow(cfl_independence_tests(data)), 18L)
  for (macrostate in list(c ~ a + b, cfl(c ~ I(a + b), data[1:500, ], k = 3))) {
    coarse <- cfl_discover(data[-(1:500), ], macrostates = list(m = macrostate))
    expect_setequal(unlist(coarse$edges), c("m", "c"))
  }

  triangle <- "U -> A; U -> B; V -> B; V -> C; W -> C; W -> A"
  expect_true("H(A) >= I(A; B) + I(A; C)" %in% cfl_inequalities(triangle, LETTERS[1:3])$inequality)
  expect_lt(cfl_graph_test(triangle, data.frame(A = 0:199 %% 2, B = 0:1, C = 0:1))$p.value, 0.001)
  shares <- prop.table(margin.table(Titanic, "Class"))
  expect_equal(cfl_entropy(Titanic, "Class"), -sum(shares * log2(shares)))
})
