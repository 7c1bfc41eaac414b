#' Plots, as ggplot2 objects
#'
#' @param x,object A fit, a match or a set of estimates.
#' @param kind For a fit, `"effects"` (the default with a treatment) or `"profile"`. For a match,
#'   `"love"` for balance or `"overlap"` for the scores.
#' @param ... For `plot()`, passed to `autoplot()`.
#' @return A ggplot. `plot()` also draws it.
#' @examplesIf cfl_ready() && requireNamespace("ggplot2")
#' plot(cfl(re78 ~ age + educ + re75, cfl_dataset("nsw"), treatment = treat), kind = "profile")
#' @export
plot.cfl_result <- function(x, ...) {
  if (!requireNamespace("ggplot2", quietly = TRUE)) abort("Plots need ggplot2. Please install it.")
  invisible(print(ggplot2::autoplot(x, ...)))
}

.data <- NULL # ggplot2 supplies it
blue <- "#0072B2"
orange <- "#D55E00"

top_down <- function(names) factor(names, rev(unique(names)))

finished <- function(plot, x, y = NULL) {
  plot + ggplot2::labs(x = x, y = y, colour = NULL, fill = NULL, shape = NULL) +
    ggplot2::theme_minimal() + ggplot2::theme(legend.position = "top")
}

zero_line <- function() ggplot2::geom_vline(xintercept = 0, colour = "grey50")

check_kind <- function(kind, kinds) {
  if (!isTRUE(kind %in% kinds)) abort("`kind` must be \"", kinds[1], "\" or \"", kinds[2], "\".")
  kind
}

#' @rdname plot.cfl_result
#' @exportS3Method ggplot2::autoplot
autoplot.cfl_estimates <- function(object, ...) {
  table <- object$table
  table$term <- top_down(paste0(table$term, ifelse(nzchar(table$withheld), " (withheld)", "")))
  ends <- ggplot2::aes(xmin = .data$conf.low, xmax = .data$conf.high)
  plot <- ggplot2::ggplot(table, ggplot2::aes(.data$estimate, .data$term)) +
    zero_line() +
    ggplot2::geom_linerange(ends, colour = blue, na.rm = TRUE) +
    ggplot2::geom_point(colour = blue, size = 2.5, na.rm = TRUE)
  finished(plot, paste0("Estimate, with ", 100 * object$level, "% interval"))
}

#' @rdname plot.cfl_result
#' @exportS3Method ggplot2::autoplot
autoplot.cfl_fit <- function(object, kind = NULL, ...) {
  if (is.null(kind)) kind <- if (is.null(object$ate)) "profile" else "effects"
  if (check_kind(kind, c("effects", "profile")) == "effects") {
    return(autoplot.cfl_estimates(cfl_effects(object)))
  }
  marks <- ggplot2::aes(
    .data$difference, top_down(.data$variable),
    label = .data$macrostate, colour = factor(.data$macrostate)
  )
  apart <- ggplot2::position_dodge(0.5)
  plot <- ggplot2::ggplot(object$standard_profile, marks) +
    zero_line() +
    ggplot2::geom_text(position = apart, fontface = "bold", show.legend = FALSE, na.rm = TRUE) +
    ggplot2::scale_colour_viridis_d(end = 0.8)
  finished(plot, "Each macrostate's mean less the sample's, in SDs")
}

#' @rdname plot.cfl_result
#' @exportS3Method ggplot2::autoplot
autoplot.cfl_match <- function(object, kind = "love", ...) {
  if (check_kind(kind, c("love", "overlap")) == "love") love_plot(object) else overlap_plot(object)
}

stages <- function(rows) factor(rep(c("before", "after"), each = rows), c("before", "after"))

love_plot <- function(match) {
  table <- tidy(cfl_balance(match))
  table <- table[order(-abs(table$std_difference_before)), ]
  long <- data.frame(
    covariate = top_down(table$covariate), stage = stages(nrow(table)),
    difference = c(table$std_difference_before, table$std_difference_after)
  )
  marks <- ggplot2::aes(
    .data$difference, .data$covariate,
    colour = .data$stage, shape = .data$stage
  )
  plot <- ggplot2::ggplot(long, marks) +
    ggplot2::geom_vline(xintercept = c(-0.1, 0.1), colour = "grey70", linetype = "dashed") +
    zero_line() +
    ggplot2::geom_point(size = 2.5) +
    ggplot2::scale_colour_manual(values = c(orange, blue)) +
    ggplot2::scale_shape_manual(values = c(1, 16))
  finished(plot, "Standardised difference, treated less control")
}

overlap_plot <- function(match) {
  if (is.null(match$scores)) abort("Mahalanobis matching has no score. Use `mahvars` to keep one.")
  rows <- which(!is.na(match$scores))
  sampling <- if (is.null(match$sampling_weights)) 1 else match$sampling_weights[rows]
  long <- data.frame(
    score = match$scores[rows], arm = top_down(ifelse(match$treated[rows], "treated", "control")),
    stage = stages(length(rows)), weight = c(rep(1, length(rows)), match$weights[rows]) * sampling
  )
  long$share <- long$weight / stats::ave(long$weight, long$arm, long$stage, FUN = sum)
  plot <- ggplot2::ggplot(long, ggplot2::aes(.data$score, weight = .data$share, fill = .data$arm)) +
    ggplot2::geom_histogram(bins = 30, position = "identity", alpha = 0.55) +
    ggplot2::facet_wrap("stage", ncol = 1, scales = "free_y") +
    ggplot2::scale_fill_manual(values = c(treated = blue, control = orange))
  finished(plot, "Propensity score", "Share of the arm")
}
