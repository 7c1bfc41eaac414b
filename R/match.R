#' Match or weight on the propensity score
#'
#' Where an option shares its name with one of MatchIt's, it gives the same answer, except that ties
#' are broken at random. No outcome is seen. `as_cfl_match()` takes over a match that MatchIt made.
#'
#' @inheritParams cfl
#' @param formula `treatment ~ covariates`.
#' @param data A data frame. It may come first, as in a pipe.
#' @param method `"nearest"`, `"optimal"`, `"subclass"`, `"ipw"` or `"overlap"`.
#' @param estimand `"ATT"` (the default), `"ATC"`, or `"ATE"` where the method identifies it.
#' @param distance `"logit"`, `"mahalanobis"`, a column of your own scores, or a scikit-learn
#'   classifier.
#' @param scale Match on the score as a `"probability"` or as its `"logit"`.
#' @param ratio The number of partners sought for each focal row.
#' @param replace Whether a partner may serve several focal rows.
#' @param caliper The widest gap in score within a pair, in SDs of the score. Named elements are
#'   calipers on those columns, as in `c(0.2, age = 0.5)`.
#' @param std_caliper Whether calipers are in SDs, or in their own units: for all, or for each.
#' @param exact Columns on which partners must agree, or a fit for its held-out macrostates.
#' @param mahvars Columns for Mahalanobis matching, within the caliper on the score.
#' @param discard Drop `"treated"`, `"control"` or `"both"` rows outside the other arm's scores.
#' @param subclass The number of subclasses, by default 6.
#' @param cluster A column of clusters, which standard errors respect.
#' @param ties `"shuffle"`, or `"order"` to break ties by row order as MatchIt does.
#' @param engine `"MatchIt"` has that package match, by any of its methods.
#' @param engine_options A list of further arguments for `MatchIt::matchit()`.
#' @param x A `matchit` object.
#' @return A `cfl_match`: a list with `pairs` (row numbers), `weights` and `scores`. Pass it to
#'   [cfl_effect()], [cfl_balance()] or [cfl()].
#' @examplesIf cfl_ready()
#' study <- rbind(subset(cfl_dataset("nsw"), treat == 1), cfl_dataset("cps"))
#' cfl_match(treat ~ poly(age, 2) + educ + black + re74 + re75, study, caliper = 0.2)
#' @export
cfl_match <- function(formula, data, method = "nearest", estimand = NULL, distance = "logit",
                      scale = "probability", ratio = 1, replace = FALSE, caliper = NULL,
                      exact = NULL, mahvars = NULL, discard = "none", subclass = NULL,
                      reference = NULL, weights = NULL, cluster = NULL, ties = "shuffle", seed = 0,
                      engine = "cflstat", engine_options = NULL, std_caliper = TRUE) {
  given <- if (is_piped(formula)) list(data, formula) else list(formula, data)
  table <- plain_table(given[[2]])
  roles <- as_written("distance", "exact", "mahvars", "weights", "cluster")
  design <- column_arguments(roles, table, c("logit", "glm", "mahalanobis"))
  named <- unlist(Filter(is.character, design$options[c("distance", "weights", "cluster")]))
  model <- model_columns(given[[1]], table, named, parent.frame(), evaluated_here = TRUE)
  bounded <- named_columns(setdiff(names(caliper), "") %or% character(), table, "`caliper`")
  if (length(caliper) > 1 || !is.null(names(caliper))) {
    names(caliper) <- names(caliper) %or% character(length(caliper))
    if (anyDuplicated(names(caliper))) abort("`caliper` gives one variable two widths.")
    caliper <- as.list(caliper)
  }
  if (length(std_caliper) > 1 || !is.null(names(std_caliper))) std_caliper <- as.list(std_caliper)
  options <- mget(c(
    "method", "estimand", "scale", "ratio", "replace", "caliper", "discard", "subclass",
    "reference", "ties", "seed", "engine", "engine_options", "std_caliper"
  ))
  if (identical(engine, "MatchIt")) options$engine <- call_matchit
  options <- c(formula = model$text, design$options, options)
  columns <- c(model$columns, design$columns, bounded)
  made <- call_python("match", options, NULL, columns, model$about)
  made$data <- kept_table(given[[2]])
  made
}

#' @rdname cfl_match
#' @export
as_cfl_match <- function(x, data = NULL) {
  if (!inherits(x, "matchit")) abort("`x` must be the result of MatchIt::matchit().")
  added <- c(distance = ".cfl_distance", weights = ".cfl_weights", subclass = ".cfl_subclass")
  data <- tryCatch(
    do.call(MatchIt::match.data, c(list(x, data = data, drop.unmatched = FALSE), added)),
    error = function(error) {
      abort("The data behind this match cannot be found. Use as_cfl_match(x, data).")
    }
  )
  data <- data[setdiff(names(data), added)]
  model <- model_columns(x$formula, plain_table(data), character(), environment(x$formula), TRUE)
  refuse_reordered(x, model$columns[[1]], plain_table(data))
  # MatchIt's own coding says which arm it took as the control.
  arms <- model$columns[[1]]
  control <- as.vector(if (is.factor(arms)) arms else unclass(arms))[match(0, x$treat)]
  columns <- c(model$columns, if (!is.null(x$s.weights)) list(s.weights = unname(x$s.weights)))
  options <- list(
    formula = model$text, parts = matchit_parts(x), reference = control,
    weights = if (!is.null(x$s.weights)) "s.weights"
  )
  made <- call_python("adopt", options, NULL, columns, model$about)
  made$data <- kept_table(data)
  made
}

# MatchIt finds its data by name, so the table may have been sorted or changed since.
refuse_reordered <- function(made, arms, data) {
  stored <- Filter(function(name) {
    all(all.vars(tryCatch(str2lang(name), error = function(error) as.name(name))) %in% names(data))
  }, names(made$X))
  differs <- function(name) {
    code <- if (name %in% names(data)) as.name(name) else str2lang(name)
    now <- eval(code, data, environment(made$formula))
    !isTRUE(all.equal(plain_values(now), plain_values(made$X[[name]])))
  }
  same_arms <- nrow(unique(data.frame(plain_values(arms), made$treat))) == 2
  if (!same_arms || any(vapply(stored, differs, TRUE))) {
    abort(
      "The data is not as matchit() saw it: its rows have been sorted or changed since. ",
      "Restore it, or pass the original with as_cfl_match(x, data)."
    )
  }
}

#' Balance, effects and sensitivity after matching
#'
#' `cfl_effect()` gives the effect with errors that suit the matching method. `cfl_balance()`
#' compares covariates before and after matching or, for a fit, within its macrostates.
#' `cfl_account()` says what became of every row, and `cfl_match_data()` returns the matched ones
#' with `weights`, `distance` and `subclass`. `cfl_rosenbaum()` bounds p-values under hidden bias.
#'
#' @param x A result of [cfl_match()]; for `cfl_balance()`, also one of [cfl()].
#' @param outcome One or more outcomes.
#' @param adjust Add a regression in each arm: `TRUE` for the formula's covariates, or name others.
#' @param by Groups: columns, or a fit for its held-out macrostates. For effects, no pair may
#'   cross them.
#' @param draws A number of draws, for bootstrap intervals in place of analytic ones.
#' @param level The intervals' confidence level.
#' @param gamma Factors by which hidden bias might multiply the odds of treatment.
#' @param alpha The significance level whose tipping point is reported.
#' @return A report that [tidy()] turns into a data frame; `cfl_match_data()` gives a data frame.
#' @examplesIf cfl_ready()
#' study <- rbind(subset(cfl_dataset("nsw"), treat == 1), cfl_dataset("cps"))
#' matched <- cfl_match(treat ~ age + educ + black + re74 + re75, study)
#' cfl_balance(matched)
#' cfl_effect(matched, re78, adjust = TRUE)
#' @export
cfl_effect <- function(x, outcome, adjust = FALSE, by = NULL, draws = NULL, level = 0.95) {
  if (missing(outcome)) abort("Name the `outcome`.")
  columns <- as_written("outcome", "adjust", "by")
  expect_class(x, "cfl_match")
  outcomes <- names_read(columns$outcome, plain_table(x$data))
  refuse_final_labels(columns$by, outcomes, x$data)
  ask_with_columns(x, "effect", columns, mget(c("draws", "level")), x$data)
}

#' @rdname cfl_effect
#' @export
cfl_balance <- function(x, by = NULL) {
  expect_class(x, c("cfl_match", "cfl_fit"))
  if (inherits(x, "cfl_fit") && !missing(by)) abort("A fit's balance is by macrostate: omit `by`.")
  columns <- as_written("by")
  ask_with_columns(x, "balance", columns, list(), x$data)
}

#' @rdname cfl_effect
#' @export
cfl_account <- function(x) expect_class(x, "cfl_match")$account

#' @rdname cfl_effect
#' @export
cfl_match_data <- function(x) {
  matched <- expect_class(x, "cfl_match")$matched
  with_added(x$data[matched$rows, , drop = FALSE], matched$columns)
}

#' @rdname cfl_effect
#' @export
cfl_rosenbaum <- function(x, outcome, gamma = c(1, 1.25, 1.5, 2, 3), alpha = 0.05) {
  if (missing(outcome)) abort("Name the `outcome`.")
  columns <- as_written("outcome")
  expect_class(x, "cfl_match")
  ask_with_columns(x, "rosenbaum", columns, mget(c("gamma", "alpha")), x$data)
}

# Our own columns give way to the user's.
with_added <- function(data, columns) {
  for (name in names(columns)) {
    free <- name
    while (free %in% names(data)) free <- paste0(free, "_")
    data[[free]] <- columns[[name]]
  }
  data
}
