#' How well macrostates describe their members, and macrostates of the outcome
#'
#' `cfl_outcome_macrostates()` groups the outcome values on which every macrostate bears alike, and
#' gives each group's chance in each macrostate. `cfl_deviations()` says how far members'
#' distributions stray from their macrostate's. `cfl_within_test()` tests whether the covariates
#' still predict the outcome within a macrostate. `cfl_importance()` says which covariates define
#' the macrostates.
#'
#' @inheritParams cfl_effects
#' @param k The number of outcome macrostates. By default it is chosen from the data.
#' @param groups Put the same question to these groups, fixed in advance.
#' @param by_pair For each pair of macrostates, rather than overall.
#' @return A report, estimates or a test, each with a [tidy()] method.
#' @examplesIf cfl_ready()
#' fit <- cfl(re78 ~ age + educ + re75, cfl_dataset("cps")[1:2000, ], k = 3)
#' cfl_outcome_macrostates(fit, k = 2)
#' cfl_importance(fit)
#' @export
cfl_outcome_macrostates <- function(fit, k = NULL, level = 0.95) {
  ask(fit, "outcome_macrostates", mget(c("k", "level")))
}

#' @rdname cfl_outcome_macrostates
#' @export
cfl_deviations <- function(fit) ask(fit, "deviations")

#' @rdname cfl_outcome_macrostates
#' @export
cfl_within_test <- function(fit, groups = NULL, data = fit$data) {
  columns <- as_written("groups")
  outcomes <- outcome_names(expect_class(fit, "cfl_fit"))
  refuse_final_labels(columns$groups, outcomes, data)
  ask_with_columns(fit, "within_test", columns, list(), data)
}

#' @rdname cfl_outcome_macrostates
#' @export
cfl_importance <- function(fit, by_pair = FALSE, level = 0.95) {
  ask(fit, "importance", mget(c("by_pair", "level")))
}

#' From observational to causal macrostates
#'
#' `cfl_plan_experiment()` picks typical profiles of each macrostate to impose at random, and says
#' on how many rows. Given that experiment, `cfl_causal_macrostates()` merges the macrostates whose
#' outcomes are shown to be equivalent.
#'
#' @inheritParams cfl_effects
#' @param margin The largest difference in any cumulative probability that counts as none.
#' @param profiles How many for each macrostate.
#' @param power The chance of merging all macrostates whose effects are truly equal.
#' @param experiment A data frame of the imposed covariates and the outcome.
#' @param cluster,weights Columns of the experiment, as in [cfl()].
#' @param object A result of `cfl_causal_macrostates()`.
#' @param newdata Rows to label.
#' @param ... Ignored.
#' @return A plan has `profiles` and their `total` rows. Causal macrostates have `k`, `labels`, and
#'   in `groups` the causal macrostate of each observational one.
#' @examplesIf cfl_ready()
#' fit <- cfl(re78 ~ age + educ + re75, cfl_dataset("cps")[1:2000, ], k = 3)
#' cfl_plan_experiment(fit, profiles = 1)
#' @export
cfl_plan_experiment <- function(fit, margin = 0.15, profiles = 3, power = 0.8, level = 0.95) {
  plan <- ask(fit, "plan_experiment", mget(c("margin", "profiles", "power", "level")))
  if (!is.null(fit$data)) {
    own <- fit$data[plan$rows, , drop = FALSE]
    added <- plan$table[c("macrostate", "assign")]
    plan$profiles <- with_added(plain_table(own)[covariate_names(fit)], added)
  }
  plan
}

#' @rdname cfl_plan_experiment
#' @export
cfl_causal_macrostates <- function(fit, experiment, margin = 0.15, cluster = NULL, weights = NULL,
                                   level = 0.95) {
  table <- plain_table(experiment)
  roles <- as_written("cluster", "weights")
  design <- column_arguments(roles, table)
  columns <- c(predictor_columns(expect_class(fit, "cfl_fit"), table, TRUE), design$columns)
  options <- c(list(experiment = as_frame(columns)), design$options, mget(c("margin", "level")))
  merged <- ask(fit, "causal_macrostates", options)
  merged$fit <- fit
  class(merged) <- c("cfl_causal_macrostates", class(merged))
  merged
}

#' @rdname cfl_plan_experiment
#' @export
predict.cfl_causal_macrostates <- function(object, newdata = NULL, ...) {
  object$groups[predict(object$fit, newdata, ...)]
}

#' The partitions of a known discrete model, and regularity
#'
#' `cfl_exact_partitions()` gives the observational, causal and confounding partitions of X, where Z
#' confounds X and Y. `cfl_coarsens()` says whether one of them coarsens another. `cfl_regularity()`
#' bounds the least epsilon for which each pair of cause and outcome macrostates is epsilon-regular.
#'
#' @param p_z A vector indexed by z.
#' @param p_x_given_z A matrix indexed by z and x.
#' @param p_y_given_xz An array indexed by z, x and y. With `bins`, Y is continuous and this is its
#'   distribution function: from an edge to a matrix indexed by z and x.
#' @param bins The inner edges of the outcome's intervals.
#' @param tolerance Probabilities that differ by no more than this count as equal.
#' @param x A result of `cfl_exact_partitions()`.
#' @param coarse,fine Names of its partitions.
#' @param p_y_given_x A result of [cfl()], or a matrix of probabilities indexed by x and y.
#' @param causes,outcomes For a matrix, each row's and each column's macrostate.
#' @param k For a fit, the number of outcome macrostates.
#' @param epsilon Adds a verdict for this tolerance.
#' @return A report, or for `cfl_coarsens()` a logical.
#' @examplesIf cfl_ready()
#' means <- outer(c(0, 1), c(0, 0, 2), "+")
#' chances <- rbind(c(0.6, 0.2, 0.2), c(0.2, 0.6, 0.2))
#' found <- cfl_exact_partitions(c(0.5, 0.5), chances, function(y) pnorm(y, means), bins = 0:2)
#' cfl_coarsens(found)
#' cfl_regularity(found$p_y_given_x, causes = found$causal)
#' @export
cfl_exact_partitions <- function(p_z, p_x_given_z, p_y_given_xz, bins = NULL, tolerance = 1e-9) {
  if (is.function(p_y_given_xz)) {
    if (is.null(bins)) abort("A distribution function needs the edges of the outcome's `bins`.")
    p_y_given_xz <- array(unlist(lapply(bins, p_y_given_xz)), c(dim(p_x_given_z), length(bins)))
  }
  options <- mget(c("p_x_given_z", "p_y_given_xz", "bins", "tolerance"))
  call_python("exact_partitions", c(list(p_z = as.list(as.vector(p_z))), options))
}

#' @rdname cfl_exact_partitions
#' @export
cfl_coarsens <- function(x, coarse = "causal", fine = "observational") {
  sides <- c("observational", "causal", "confounding")
  if (startsWith(coarse, "outcome_")) sides <- paste0("outcome_", sides[1:2])
  if (!all(c(coarse, fine) %in% intersect(sides, names(x)))) {
    abort("Name two partitions of a result of cfl_exact_partitions(): ", toString(sides), ".")
  }
  call_python("is_coarser", list(coarse = x[[coarse]], fine = x[[fine]]))
}

#' @rdname cfl_exact_partitions
#' @export
cfl_regularity <- function(p_y_given_x, causes = NULL, outcomes = NULL, k = NULL, epsilon = NULL) {
  if (inherits(p_y_given_x, "cfl_fit")) {
    if (length(c(causes, outcomes))) abort("`causes` and `outcomes` are for a table, not a fit.")
    return(ask(p_y_given_x, "regularity", mget(c("k", "epsilon"))))
  }
  if (!is.null(k)) abort("`k` is for a fit. For a table, give `causes` and `outcomes`.")
  call_python("regularity", mget(c("p_y_given_x", "causes", "outcomes", "epsilon")))
}
