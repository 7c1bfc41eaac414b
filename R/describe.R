#' Who is in each macrostate
#'
#' `cfl_profile()` gives sizes and means, and `cfl_rules()` a shallow tree in words.
#' `cfl_heldout_labels()` are the labels that are safe in your own regressions; `fit$labels` are the
#' groups that the fit's own tables concern. `cfl_membership()` gives each row's weight in each
#' effect. `cfl_switch_table()` counts rows by their macrostate if untreated and if treated.
#'
#' @details
#' The rules are a classification tree (Breiman et al. 1984) that predicts the macrostate from the
#' covariates in their original units. They approximate the macrostates, and do not define them.
#'
#' `fit$labels` were learned from the outcome, so they must not enter a regression on it. For
#' held-out labels, the independent units are shuffled into 10 blocks, and each block is labelled by
#' macrostates learned from earlier blocks alone. The first block has no label, nor do later ones
#' while too few rows precede them.
#'
#' @param fit A result of [cfl()].
#' @param depth The tree's depth. By default the fit's stored rules are returned.
#' @param arm A treated arm, where there are several.
#' @param column The name of a treatment that is in the formula.
#' @param data The data that was fitted.
#' @return
#' * `cfl_profile()`: a data frame with a row for each macrostate: its size, its `share`, and the
#'   means of the outcome and the covariates.
#' * `cfl_rules()`: a report whose [tidy()] gives the rules. Its `agreement` is the share of rows
#'   that they put in the right macrostate.
#' * `cfl_heldout_labels()`: a label or `NA` for each row of the data.
#' * `cfl_membership()`: a matrix of rows by macrostates. Each column sums to 1.
#' * `cfl_switch_table()`: a `k` by `k` table of counts, untreated by treated.
#' @references
#' Breiman, L., Friedman, J. H., Olshen, R. A. and Stone, C. J. (1984). *Classification and
#' Regression Trees*. Wadsworth.
#' @seealso [cfl_importance()] for the covariates that define the macrostates, [cfl_stability()] for
#'   how far they move on refitting, and [augment.cfl_fit()] to add labels to the data.
#' @examplesIf cfl_ready()
#' fit <- cfl(I(re78 - re75) ~ treat + age + re75, cfl_dataset("nsw"), k = 3)
#' cfl_profile(fit)
#' cfl_rules(fit, depth = 2)
#' cfl_switch_table(fit, "treat")
#' table(held_out = cfl_heldout_labels(fit), final = fit$labels, useNA = "ifany")
#'
#' trial <- cfl(re78 ~ age + re75, cfl_dataset("nsw"), treatment = treat, k = 2)
#' head(cfl_membership(trial))
#' @export
cfl_profile <- function(fit) expect_class(fit, "cfl_fit")$profile

#' @rdname cfl_profile
#' @export
cfl_rules <- function(fit, depth = NULL) {
  if (is.null(depth)) expect_class(fit, "cfl_fit")$rules else ask(fit, "rules", mget("depth"))
}

#' @rdname cfl_profile
#' @export
cfl_heldout_labels <- function(fit) stored_or(fit, "heldout_labels", TRUE)

#' @rdname cfl_profile
#' @export
cfl_membership <- function(fit, arm = NULL) {
  as.matrix(if (is.null(arm)) ask(fit, "membership") else ask(fit, "membership_for", mget("arm")))
}

#' How far macrostates move on refitting
#'
#' `cfl_stability()` learns the macrostates again on resampled rows, with other seeds, and with one
#' macrostate fewer or more. `cfl_sweep()` learns them for several `k`.
#'
#' @details
#' The stability of a macrostate \eqn{A} is the mean, over refits, of its Jaccard index with the
#' closest of the refit's macrostates \eqn{B} (Hennig 2007):
#' \deqn{\max_B |A \cap B| / |A \cup B|.}{max_B |A and B| / |A or B|.}
#' It is 1 if every refit has the same group. Whole partitions are compared by the adjusted Rand
#' index (Hubert and Arabie 1985). Clusters are resampled whole.
#'
#' A sweep is descriptive. Choosing `k` by the tests that it gives makes those tests invalid.
#'
#' @param fit A result of [cfl()].
#' @param refits The number of refits on resampled rows, and the number with other seeds.
#' @param k The numbers of macrostates: by default from 1 to two more than the fit's, and at least
#'   to 5.
#' @param progress Whether to show a progress bar. By default only long runs do.
#' @return A report with [tidy()] and [plot()] methods.
#' * `cfl_stability()`: the table has each macrostate's mean Jaccard index under a change of `rows`,
#'   `seed` and `k`. The report's `agreement` has the mean adjusted Rand index for each change.
#' * `cfl_sweep()`: the table has the `share` and `mean_outcome` of each macrostate at each `k`. The
#'   report's `labels` has a column for each `k`, and its `flows` the shares of rows that pass
#'   between the macrostates of one `k` and the next.
#' @references
#' Hennig, C. (2007). Cluster-wise assessment of cluster stability. *Computational Statistics & Data
#' Analysis* 52, 258-271.
#'
#' Hubert, L. and Arabie, P. (1985). Comparing partitions. *Journal of Classification* 2, 193-218.
#' @seealso [cfl_profile()] to describe the macrostates; [cfl_validate()] to check them on fresh
#'   rows.
#' @examplesIf cfl_ready()
#' fit <- cfl(re78 ~ age + re75, cfl_dataset("cps")[1:500, ], k = 2)
#' cfl_stability(fit, refits = 1) # use 10 or more in earnest
#' cfl_sweep(fit, k = 1:3)
#' @export
cfl_stability <- function(fit, refits = 10, progress = NULL) {
  ask(fit, "stability", mget(c("refits", "progress")))
}

#' @rdname cfl_stability
#' @export
cfl_sweep <- function(fit, k = NULL, progress = NULL) ask(fit, "sweep", mget(c("k", "progress")))

#' @rdname cfl_profile
#' @export
cfl_switch_table <- function(fit, column = NULL, arm = NULL, data = fit$data) {
  name <- deparse1(substitute(column))
  if (name %in% names(data)) column <- name
  refuse_inside(recipe_of(expect_class(fit, "cfl_fit")), column, "Write the term with `:` instead.")
  is_read <- !is.null(column) || !identical(data, fit$data)
  columns <- if (is_read) predictor_columns(fit, plain_table(data))
  counts <- as.matrix(ask(fit, "switch_table", mget(c("column", "arm")), columns)[-1])
  as.table(`dimnames<-`(counts, list(untreated = seq_len(fit$k), treated = seq_len(fit$k))))
}

# A result that the fit already holds needs no Python.
stored_or <- function(fit, name, as_stored, answer = ask(fit, name)) {
  stored <- expect_class(fit, "cfl_fit")[[name]]
  if (is.null(fit$format) && inherits(stored, "cfl_result")) {
    stored$text <- c(stored$text, strwrap(release_0_1, 92, indent = 2, exdent = 2))
  }
  if (as_stored && !is.null(stored)) stored else answer
}
