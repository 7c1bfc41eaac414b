#' @importFrom generics tidy
#' @export
generics::tidy

#' @importFrom generics glance
#' @export
generics::glance

#' @importFrom generics augment
#' @export
generics::augment

#' @export
print.cfl_result <- function(x, ...) {
  writeLines(x$text)
  invisible(x)
}

#' @export
print.cfl_fit <- function(x, ...) {
  NextMethod()
  if (is.null(x$format) && !is.null(x[["effects"]])) writeLines(c("", strwrap(release_0_1, 92)))
  invisible(x)
}

# Printing needs no Python, so R has its own copy of this note.
release_0_1 <- paste(
  "These numbers were stored by cflstat 0.1. It averaged over macrostates that it learned anew for",
  "each block of rows, so they are not the effects of the groups described here, and its",
  "heterogeneity test rejects too often when the arms' variances differ. Refit before you report",
  "them."
)

#' @export
summary.cfl_result <- function(object, ...) {
  refuse_others(...)
  object
}

#' @export
summary.cfl_match <- function(object, ...) {
  refuse_others(...)
  cfl_balance(object)
}

#' Fits and estimates in pipelines
#'
#' For a fit with a treatment, [tidy()], [coef()], [vcov()] and [confint()] describe the effects in
#' its macrostates; without one, `tidy()` gives the profile. `augment()` adds `.macrostate`, the
#' held-out label, which is safe in regressions and missing for a tenth of the rows, and `.label`,
#' the final one, which the fit's own tables concern. New rows were not trained on, so they get
#' `.macrostate` from the final model.
#'
#' @param x,object A fit, a match or a set of estimates.
#' @param conf.level,level The intervals' confidence level.
#' @param data The data that was fitted.
#' @param newdata New rows, or for `predict()` the path of a Parquet folder. Without them it gives
#'   the fit's own labels.
#' @param parm The terms wanted, by name or position.
#' @param ... For `tidy()` and `glance()`, what table packages hand on. Anything else is refused.
#' @return
#' * `tidy()`: a data frame with the columns described in [cfl_effects()] or, for a fit without a
#'   treatment, in [cfl_profile()].
#' * `glance()`: one row with `nobs`, `k` and `rule.agreement`. A treatment adds `p.heterogeneity`
#'   and `p.interaction` and, if there is one overall effect, `ate`, `ate.std.error` and `estimand`.
#' * `augment()`: the data with `.macrostate` and, for the fitted rows, `.label`.
#' * `predict()`: each row's macrostate.
#' * `confint()`: a matrix with each term's lower and upper limit.
#' @seealso [cfl_effects()] for other outcomes, groups and estimands; [cfl_heldout_labels()] for the
#'   two kinds of label; [cfl_table()] for formatted tables.
#' @examplesIf cfl_ready()
#' nsw <- cfl_dataset("nsw")
#' fit <- cfl(re78 ~ age + educ + re75, nsw, treatment = treat)
#' tidy(fit)
#' glance(fit)
#' predict(fit, nsw[1:3, ])
#' @export
tidy.cfl_fit <- function(x, conf.level = 0.95, ...) { # nolint: object_name_linter.
  refuse_questions(...)
  if (is.null(x[["effects"]])) x$profile else tidy(effects_at(x, conf.level))
}

# Table packages hand tidy() options of their own, so only requests for other numbers are refused.
refuse_questions <- function(...) {
  given <- list(...)
  asked <- intersect(names(given), c("level", "estimand", "outcome", "by", "scale", "adjust"))
  if (isTRUE(given$exponentiate)) asked <- "exponentiate"
  if (length(asked)) {
    abort("This gives a result as it was made, and takes no `", asked[1], "`. See cfl_effects().")
  }
}

#' @export
tidy.cfl_result <- function(x, ...) {
  refuse_questions(...)
  x$table
}

#' @export
tidy.cfl_match <- function(x, ...) {
  refuse_questions(...)
  tidy(cfl_balance(x))
}

#' @rdname tidy.cfl_fit
#' @export
tidy.cfl_estimates <- function(x, conf.level = x$level, ...) { # nolint: object_name_linter.
  refuse_questions(...)
  confint(x, level = conf.level) # refuses any other level than the table's
  x$table
}

#' @rdname tidy.cfl_fit
#' @export
glance.cfl_fit <- function(x, ...) {
  refuse_questions(...)
  overall <- if (NROW(x$ate$table) == 1) x$ate$table
  as.data.frame(Filter(Negate(is.null), list(
    nobs = x$nobs, k = x$k, rule.agreement = x$rules$agreement, ate = overall$estimate,
    ate.std.error = overall$std.error, p.heterogeneity = x$heterogeneity$p.value,
    p.interaction = x$interaction_test$p.value, estimand = overall$estimand
  )))
}

#' @export
glance.cfl_estimates <- function(x, ...) {
  found <- list(nobs = x$nobs, statistic = x$statistic, p.value = x$p.value, level = x$level)
  as.data.frame(Filter(Negate(is.null), found))
}

#' @export
glance.cfl_test <- function(x, ...) x$table

#' @export
glance.cfl_match <- function(x, ...) {
  data.frame(estimand = x$estimand, x$account$table[2, -1], nobs = nobs(x), row.names = NULL)
}

#' @rdname tidy.cfl_fit
#' @export
augment.cfl_fit <- function(x, data = x$data, newdata = NULL, ...) {
  refuse_others(...)
  if (!is.null(newdata)) {
    if (!missing(data)) abort("Give `data` or `newdata`, not both.")
    return(with_added(newdata, list(.macrostate = predict(x, newdata))))
  }
  held_out <- cfl_heldout_labels(x)
  if (NROW(data) != length(held_out)) abort("`data` must be the fitted rows. Use `newdata`.")
  if (!identical(data, x$data)) ask(x, "_check_data", list(), fitted_columns(x, plain_table(data)))
  augmented <- with_added(data, list(.macrostate = held_out, .label = x$labels))
  structure(augmented, cfl_outcomes = outcome_names(x))
}

#' @export
augment.cfl_match <- function(x, ...) {
  refuse_others(...)
  with_added(x$data, Filter(Negate(is.null), list(.weights = x$weights, .distance = x$scores)))
}

#' @rdname tidy.cfl_fit
#' @importFrom stats predict
#' @export
predict.cfl_fit <- function(object, newdata = NULL, ...) {
  if (...length()) abort("predict() takes new rows as `newdata`, and no other option.")
  if (is.null(newdata)) {
    return(stored_or(object, "labels", TRUE))
  }
  if (is.character(newdata)) {
    return(ask(object, "predict", list(data = full_path(newdata))))
  }
  ask(object, "predict", columns = predictor_columns(object, plain_table(newdata)))
}

#' @importFrom stats coef
#' @export
coef.cfl_estimates <- function(object, ...) {
  refuse_others(...)
  stats::setNames(object$table$estimate, object$table$term)
}

#' @importFrom stats vcov
#' @export
vcov.cfl_estimates <- function(object, ...) {
  refuse_others(...)
  `dimnames<-`(object$vcov, rep(list(object$table$term), 2))
}

#' @rdname tidy.cfl_fit
#' @importFrom stats confint
#' @export
confint.cfl_estimates <- function(object, parm, level = object$level, ...) {
  refuse_others(...)
  if (!isTRUE(all.equal(level, object$level))) {
    abort("These intervals are at level ", object$level, ". Set `level` where they are made.")
  }
  ends <- cbind(object$table$conf.low, object$table$conf.high)
  dimnames(ends) <- list(object$table$term, paste(50 + c(-50, 50) * level, "%"))
  if (missing(parm)) ends else ends[parm, , drop = FALSE]
}

#' @export
coef.cfl_fit <- function(object, ...) {
  refuse_others(...)
  coef(cfl_effects(object))
}

#' @export
vcov.cfl_fit <- function(object, ...) {
  refuse_others(...)
  vcov(cfl_effects(object))
}

#' @export
confint.cfl_fit <- function(object, parm, level = 0.95, ...) {
  refuse_others(...)
  confint(effects_at(object, level), parm)
}

effects_at <- function(fit, level) {
  if (isTRUE(all.equal(level, 0.95))) cfl_effects(fit) else cfl_effects(fit, level = level)
}

#' @importFrom stats nobs
#' @export
nobs.cfl_result <- function(object, ...) if (is.null(object$nobs)) NA_integer_ else object$nobs

#' @export
nobs.cfl_match <- function(object, ...) length(object$matched$rows)
