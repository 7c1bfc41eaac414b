#' Plots, as ggplot2 objects
#'
#' A fit has the `"effects"` (the default with a treatment), the `"profile"` of means, and the
#' distributions of the `"outcome"` or of a `"covariate"` by macrostate and arm. Its diagnostics are
#' `"balance"`, `"calibration"`, `"importance"`, `"stability"` and `"splits"` as k grows. A match
#' has a `"love"` plot of balance and the `"overlap"` of scores.
#'
#' @param x,object A fit, a match, a graph or another result that has a figure.
#' @param kind One of the plots named above.
#' @param covariate The column to show, bare or quoted.
#' @param data The data that was fitted.
#' @param ... For `plot()`, passed to `autoplot()`.
#' @return A ggplot, with a good width and height as its attribute `inches`. `plot()` also draws it.
#' @seealso [cfl_table()] and [cfl_report()] for tables and pages. [cfl_effects()], [cfl_balance()],
#'   [cfl_importance()] and [cfl_stability()] give the numbers behind the plots.
#' @examplesIf cfl_ready() && requireNamespace("ggplot2")
#' plot(cfl(re78 ~ age + educ + re75, cfl_dataset("nsw"), treatment = treat), covariate = age)
#' @export
plot.cfl_result <- function(x, ...) {
  if (!requireNamespace("ggplot2", quietly = TRUE)) abort("Plots need ggplot2. Please install it.")
  invisible(print(ggplot2::autoplot(x, ...)))
}

#' @rdname plot.cfl_result
#' @exportS3Method ggplot2::autoplot
autoplot.cfl_result <- function(object, ...) {
  refuse_others(...)
  if (is.null(object$chart)) abort("This result has no plot. tidy() gives its numbers.")
  draw_chart(object$chart)
}

#' @rdname plot.cfl_result
#' @exportS3Method ggplot2::autoplot
autoplot.cfl_fit <- function(object, kind = NULL, covariate = NULL, data = object$data, ...) {
  refuse_others(...)
  columns <- as_written("covariate")
  draw_chart(ask_with_columns(object, "chart", columns, list(kind = kind), data))
}

#' @rdname plot.cfl_result
#' @exportS3Method ggplot2::autoplot
autoplot.cfl_match <- function(object, kind = "love", ...) {
  refuse_others(...)
  draw_chart(call_python("chart", list(kind = kind), object))
}
