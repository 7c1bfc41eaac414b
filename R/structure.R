#' Macrostates of the outcome
#'
#' Groups the outcome values that the fit's macrostates do not tell apart, and gives each group's
#' probability in each macrostate.
#'
#' @details
#' With \eqn{G} a row's macrostate in the fit, two outcome values are equivalent when
#' \deqn{P(G \mid Y = y) = P(G \mid Y = y').}{P(G | Y = y) = P(G | Y = y').}
#' The groups are thus learned as in [cfl()], with the roles of covariates and outcome reversed.
#' They correspond to the outcome's observational partition in Chalupka, Eberhardt and Perona
#' (2017). The probabilities use up to 60,000 rows: each half is labelled by what was learned from
#' the other, and the two halves' shares are averaged.
#'
#' @inheritParams cfl_effects
#' @param k The number of outcome macrostates. By default it is chosen from the data.
#' @return A `cfl_estimates`, as in [cfl_effects()], with the probability of each
#'   `outcome_macrostate` in each `macrostate` and arm. It also holds their number `k`, each row's
#'   `labels`, and the `rules` that put them in words.
#' @references
#' Chalupka, K., Eberhardt, F. and Perona, P. (2017). Causal feature learning: an overview.
#' *Behaviormetrika* 44, 137-164.
#' @seealso [cfl_regularity()] for how even each pair of cause and outcome macrostates is;
#'   [cfl_exact_partitions()] for the partitions of a known model.
#' @examplesIf cfl_ready()
#' fit <- cfl(re78 ~ age + educ + re75, cfl_dataset("cps")[1:1000, ], k = 3)
#' cfl_outcome_macrostates(fit, k = 2)
#' @export
cfl_outcome_macrostates <- function(fit, k = NULL, level = 0.95) {
  ask(fit, "outcome_macrostates", mget(c("k", "level")))
}

#' How well macrostates describe their members
#'
#' `cfl_deviations()` says how far members' outcome distributions are from their macrostate's.
#' `cfl_within_test()` tests whether the covariates still predict the outcome within a macrostate.
#' `cfl_importance()` says which covariates define the macrostates.
#'
#' @details
#' Row \eqn{i} has covariates \eqn{x_i}, outcome bin \eqn{y_i} and macrostate \eqn{g_i}, and \eqn{p}
#' is an estimated probability. The row's deviation is
#' \deqn{\max_y |p(y \mid x_i) - p(y \mid g_i)|.}{max_y |p(y | x_i) - p(y | g_i)|.}
#' The test is one-sided, of the mean gain in held-out log-likelihood,
#' \deqn{\log p(y_i \mid x_i) - \log p(y_i \mid g_i).}{log p(y_i | x_i) - log p(y_i | g_i).}
#' A covariate's importance is a permutation importance (Breiman 2001): the mean of
#' \deqn{\log p(y_i \mid g_i) - \log p(y_i \mid g_i^*),}{log p(y_i | g_i) - log p(y_i | g*_i),}
#' where \eqn{g_i^*}{g*_i} is the row's macrostate once that covariate is shuffled. Correlated
#' covariates share their importance.
#'
#' The test and the importances use up to 60,000 rows, and evaluate each half by what was learned
#' from the other. These measures are the package's own, for macrostates that hold only
#' approximately (Huang, Lu and Tolbert 2025).
#'
#' @inheritParams cfl_effects
#' @param groups Test within these groups, fixed in advance, in place of the macrostates.
#' @param by_pair Give importances for each pair of macrostates, rather than overall.
#' @return Each has a [tidy()] method.
#' * `cfl_deviations()`: a report with the `average`, `percentile_95` and `worst` deviation in each
#'   macrostate and in all rows.
#' * `cfl_within_test()`: a `cfl_test`, with `statistic`, `p.value` and `null`.
#' * `cfl_importance()`: a report with each covariate's `importance` in nats per row, its interval,
#'   and the share of rows that shuffling `moved` to another macrostate.
#' @references
#' Breiman, L. (2001). Random forests. *Machine Learning* 45, 5-32.
#'
#' Huang, J., Lu, J. and Tolbert, A. W. (2025). Causal feature learning in the social sciences.
#' Preprint.
#' @seealso `epsilon` in [cfl()] to bound the deviations; [cfl_rules()] for the macrostates in
#'   words; [cfl_regularity()] for another measure of approximation.
#' @examplesIf cfl_ready()
#' fit <- cfl(re78 ~ age + educ + re75, cfl_dataset("cps")[1:1000, ], k = 3)
#' cfl_deviations(fit)
#' cfl_within_test(fit)
#' cfl_importance(fit)
#' @export
cfl_deviations <- function(fit) ask(fit, "deviations")

#' @rdname cfl_deviations
#' @export
cfl_within_test <- function(fit, groups = NULL, data = fit$data) {
  columns <- as_written("groups")
  outcomes <- outcome_names(expect_class(fit, "cfl_fit"))
  refuse_final_labels(columns$groups, outcomes, data)
  ask_with_columns(fit, "within_test", columns, list(), data)
}

#' @rdname cfl_deviations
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
#' @details
#' By the causal coarsening theorem, causal macrostates are almost always unions of observational
#' ones (Chalupka, Eberhardt and Perona 2017; Huang, Lu and Tolbert 2025), so a few profiles of each
#' are enough. The fit must have no `treatment`: the experiment imposes the covariates themselves.
#'
#' Macrostates are compared on \eqn{J} events: being at or below each of the outcome's quintiles, or
#' at each level of a factor. Two are equivalent if two one-sided tests (Schuirmann 1987) show every
#' gap in probability to be under the `margin` \eqn{\delta}{delta}. Variances are at least those of
#' Agresti and Caffo (2000), and Holm's (1979) method covers the \eqn{P} pairs. Groups merge only if
#' every pair across them is equivalent.
#'
#' The plan gives each macrostate at least 10 rows, and at least
#' \deqn{\frac{(z_{1 - \alpha / P} + z_{1 - \beta / (2PJ)})^2}{2 \delta^2},}{
#'   (z[1 - alpha / P] + z[1 - beta / (2PJ)])^2 / (2 delta^2),}
#' where \eqn{z} is a normal quantile, \eqn{\alpha}{alpha} is `1 - level` and \eqn{\beta}{beta} is
#' `1 - power`.
#'
#' @inheritParams cfl_effects
#' @param margin The largest difference in any cumulative probability that counts as none.
#' @param profiles The number of profiles for each macrostate.
#' @param power The probability of merging all macrostates whose effects are truly equal.
#' @param experiment A data frame of the imposed covariates and the outcome.
#' @param cluster,weights Columns of the experiment, as in [cfl()].
#' @param object A result of `cfl_causal_macrostates()`.
#' @param newdata Rows to label.
#' @param ... Not used. Any further argument is refused.
#' @param level One less the tests' significance level.
#' @return
#' * `cfl_plan_experiment()`: a report. Its `profiles` is a data frame of the covariates to impose,
#'   with each profile's `macrostate` and the number of rows to `assign`; `total` is their sum.
#' * `cfl_causal_macrostates()`: a report with their number `k`, the fitted rows' `labels`, in
#'   `groups` the causal macrostate of each observational one, and in `comparisons` each pair's
#'   tests.
#' * `predict()`: each row's causal macrostate.
#' @references
#' Agresti, A. and Caffo, B. (2000). Simple and effective confidence intervals for proportions and
#' differences of proportions result from adding two successes and two failures. *The American
#' Statistician* 54, 280-288.
#'
#' Chalupka, K., Eberhardt, F. and Perona, P. (2017). Causal feature learning: an overview.
#' *Behaviormetrika* 44, 137-164.
#'
#' Holm, S. (1979). A simple sequentially rejective multiple test procedure. *Scandinavian Journal
#' of Statistics* 6, 65-70.
#'
#' Huang, J., Lu, J. and Tolbert, A. W. (2025). Causal feature learning in the social sciences.
#' Preprint.
#'
#' Schuirmann, D. J. (1987). A comparison of the two one-sided tests procedure and the power
#' approach for assessing the equivalence of average bioavailability. *Journal of Pharmacokinetics
#' and Biopharmaceutics* 15, 657-680.
#' @seealso [cfl_exact_partitions()] for both partitions of a known model; [cfl()] for the
#'   observational macrostates.
#' @examplesIf cfl_ready()
#' # y follows both x1 and x2 in the observed data, but only x1 causes it.
#' set.seed(1)
#' observed <- data.frame(x1 = rbinom(800, 1, 0.5), x2 = rbinom(800, 1, 0.5))
#' observed$y <- 4 * observed$x1 + 2 * observed$x2 + rnorm(800)
#' fit <- cfl(y ~ x1 + x2, observed, k = 4)
#' plan <- cfl_plan_experiment(fit, profiles = 1)
#' plan
#'
#' experiment <- plan$profiles[rep(seq_len(nrow(plan$profiles)), plan$profiles$assign), ]
#' experiment$y <- 4 * experiment$x1 + rnorm(plan$total)
#' merged <- cfl_causal_macrostates(fit, experiment)
#' merged
#' predict(merged, data.frame(x1 = c(0, 0, 1), x2 = c(0, 1, 1)))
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

#' The partitions of a known discrete model
#'
#' `cfl_exact_partitions()` gives the observational, causal and confounding partitions of X, where Z
#' confounds X and Y. `cfl_coarsens()` says whether one of them coarsens another.
#'
#' @details
#' Two values of \eqn{X} share a class of the observational partition if they give the same
#' \deqn{P(y \mid x) = \sum_z P(y \mid x, z) P(z \mid x),}{P(y | x) = sum_z P(y | x, z) P(z | x),}
#' and of the causal partition if they give the same
#' \deqn{P(y \mid do(x)) = \sum_z P(y \mid x, z) P(z),}{P(y | do(x)) = sum_z P(y | x, z) P(z),}
#' for every \eqn{y}. They share a class of the confounding partition if they give the same
#' \eqn{P(x \mid z)}{P(x | z)} for every \eqn{z}. The outcome's partitions compare values of \eqn{Y}
#' in the same way.
#'
#' For almost every model the causal partition coarsens the observational one (Chalupka, Eberhardt
#' and Perona 2017). Huang, Lu and Tolbert (2025) extend this to binned continuous variables.
#'
#' @param p_z The probabilities of Z, as a vector.
#' @param p_x_given_z The probabilities of X given Z, as a matrix indexed by z and x.
#' @param p_y_given_xz The probabilities of Y, as an array indexed by z, x and y. With `bins`, Y is
#'   continuous and this is its distribution function: from an edge to a matrix indexed by z and x.
#' @param bins The inner edges of the outcome's intervals.
#' @param tolerance Probabilities that differ by no more than this count as equal.
#' @param x A result of `cfl_exact_partitions()`.
#' @param coarse,fine The names of two of its partitions, both of X or both of Y.
#' @return `cfl_exact_partitions()` gives a report that holds:
#' * `observational`, `causal`, `confounding`: the class of each value of X.
#' * `outcome_observational`, `outcome_causal`: the class of each value of Y.
#' * `p_y_given_x`, `p_y_do_x`: the two distributions above, as matrices indexed by x and y.
#'
#' `cfl_coarsens()` is `TRUE` if every class of `fine` lies within one class of `coarse`.
#' @references
#' Chalupka, K., Eberhardt, F. and Perona, P. (2017). Causal feature learning: an overview.
#' *Behaviormetrika* 44, 137-164.
#'
#' Huang, J., Lu, J. and Tolbert, A. W. (2025). Causal feature learning in the social sciences.
#' Preprint.
#' @seealso [cfl()] and [cfl_causal_macrostates()] to estimate these partitions from data;
#'   [cfl_regularity()] for approximate ones.
#' @examplesIf cfl_ready()
#' means <- outer(c(0, 1), c(0, 0, 2), "+")
#' p_x_given_z <- rbind(c(0.6, 0.2, 0.2), c(0.2, 0.6, 0.2))
#' partitions <- cfl_exact_partitions(
#'   c(0.5, 0.5), p_x_given_z, function(y) pnorm(y, means), bins = 0:2
#' )
#' partitions
#' cfl_coarsens(partitions)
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

#' Regularity of pairs of cause and outcome macrostates
#'
#' Bounds the least epsilon for which each pair of cause and outcome macrostates is epsilon-regular.
#'
#' @details
#' Let \eqn{d(A, B)} be the mean of \eqn{P(y \mid x)}{P(y | x)} over \eqn{x} in \eqn{A} and \eqn{y}
#' in \eqn{B}. The pair is \eqn{\epsilon}{epsilon}-regular (Szemerédi 1978; Huang, Lu and
#' Tolbert 2025) if all subsets with over a share \eqn{\epsilon}{epsilon} of \eqn{A} and of \eqn{B}
#' have a mean within \eqn{\epsilon}{epsilon} of the pair's. The least such value is
#' \deqn{\max_{A' \subseteq A, B' \subseteq B}
#'   \min(|d(A', B') - d(A, B)|, |A'| / |A|, |B'| / |B|).}{
#'   max over subsets A', B' of min(|d(A', B') - d(A, B)|, |A'| / |A|, |B'| / |B|).}
#' It is found exactly if one side has at most 8 members. Otherwise a search for subsets gives a
#' lower bound, and sorted means and the largest singular value give an upper one. For a fit the
#' probabilities are estimates, and the bounds do not count their error.
#'
#' @param p_y_given_x A result of [cfl()], or a matrix of probabilities indexed by x and y.
#' @param causes,outcomes For a matrix, each row's and each column's macrostate. By default all are
#'   in one.
#' @param k For a fit, the number of outcome macrostates.
#' @param epsilon Adds a verdict for this tolerance.
#' @return A report whose [tidy()] has each pair's `density` \eqn{d(A, B)}, the bounds `lower` and
#'   `upper`, and the shares `witness_causes` and `witness_outcomes` of the subsets that attain the
#'   lower one. With `epsilon`, `regular` is `"yes"`, `"no"` or `"undecided"`.
#' @references
#' Huang, J., Lu, J. and Tolbert, A. W. (2025). Causal feature learning in the social sciences.
#' Preprint.
#'
#' Szemerédi, E. (1978). Regular partitions of graphs. In *Problèmes combinatoires et théorie des
#' graphes*, Colloques Internationaux du CNRS 260, 399-401.
#' @encoding UTF-8
#' @seealso [cfl_outcome_macrostates()] for the outcome's groups; [cfl_deviations()] for another
#'   measure of approximation; [cfl_exact_partitions()] for a known model's probabilities.
#' @examplesIf cfl_ready()
#' p_y_given_x <- rbind(c(0.7, 0.2, 0.1), c(0.6, 0.3, 0.1), c(0.1, 0.1, 0.8))
#' cfl_regularity(p_y_given_x, causes = c(1, 1, 2), outcomes = c(1, 1, 2), epsilon = 0.1)
#' @export
cfl_regularity <- function(p_y_given_x, causes = NULL, outcomes = NULL, k = NULL, epsilon = NULL) {
  if (inherits(p_y_given_x, "cfl_fit")) {
    if (length(c(causes, outcomes))) abort("`causes` and `outcomes` are for a table, not a fit.")
    return(ask(p_y_given_x, "regularity", mget(c("k", "epsilon"))))
  }
  if (!is.null(k)) abort("`k` is for a fit. For a table, give `causes` and `outcomes`.")
  call_python("regularity", mget(c("p_y_given_x", "causes", "outcomes", "epsilon")))
}
