#' Who is in each macrostate
#'
#' `cfl_profile()` gives sizes and means, and `cfl_rules()` a shallow tree in words.
#' `cfl_heldout_labels()` are the labels that are safe in your own regressions; `fit$labels` are
#' the groups that the fit's own tables concern.
#' `cfl_membership()` gives each row's weight in each effect.
#' `cfl_stability()` learns everything again to show how far macrostates move.
#' `cfl_sweep()` learns them for several `k`.
#' `cfl_switch_table()` counts rows by their macrostate if untreated and if treated.
#'
#' @param fit A result of [cfl()].
#' @param depth The tree's depth.
#' @param arm A treated arm, where there are several.
#' @param refits The number of refits for each kind of change.
#' @param k The numbers of macrostates: by default from 1 to two more than the fit's.
#' @param progress Show a bar.
#' @param column The name of a treatment that is in the formula.
#' @param data The data that was fitted.
#' @return A data frame, a vector, or a report that [tidy()] turns into a data frame.
#' @examplesIf cfl_ready()
#' fit <- cfl(I(re78 - re75) ~ treat + age + re75, cfl_dataset("nsw"), k = 3)
#' cfl_profile(fit)
#' cfl_rules(fit, depth = 2)
#' cfl_switch_table(fit, "treat")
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

#' @rdname cfl_profile
#' @export
cfl_stability <- function(fit, refits = 10, progress = NULL) {
  ask(fit, "stability", mget(c("refits", "progress")))
}

#' @rdname cfl_profile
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
