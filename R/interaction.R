#' Does the effect differ between groups?
#'
#' Given a fit of [cfl()], the groups are its macrostates. Given a formula, they are fixed
#' in advance: the outcome is regressed on treatment, groups, their interaction and the controls.
#'
#' @inheritParams cfl
#' @param formula A fit of [cfl()], or `outcome ~ controls` (`outcome ~ 1` for none).
#' @param data A data frame. It may come first, as in a pipe.
#' @param groups Columns or expressions, which are crossed. They must not have been learned from
#'   these rows' outcomes.
#' @param vcov `"classical"`, `"HC1"`, `"HC3"`, `"CR1"`, `"CR2"` or `"jackknife"`. The default is
#'   HC3, or CR2 with clusters.
#' @param level The intervals' confidence level.
#' @return The joint test (`statistic`, `p.value`), with each group's `effects`. [tidy()] gives the
#'   coefficient table.
#' @examplesIf cfl_ready()
#' cfl_interaction_test(re78 ~ educ, cfl_dataset("nsw"), treatment = treat, groups = age > 25)
#' @export
cfl_interaction_test <- function(formula, data, treatment, groups, reference = NULL, vcov = NULL,
                                 cluster = NULL, weights = NULL, instrument = NULL, absorb = NULL,
                                 level = 0.95) {
  if (inherits(formula, "cfl_fit")) {
    if (nargs() > 1 + !missing(level)) abort("A fit brings its own design: give only `level`.")
    name <- "interaction_test"
    return(stored_or(formula, name, missing(level), ask(formula, name, list(level = level))))
  }
  if (missing(treatment) || missing(groups)) abort("Name both the `treatment` and the `groups`.")
  given <- if (is_piped(formula)) list(data, formula) else list(formula, data)
  table <- plain_table(given[[2]])
  roles <- as_written("treatment", "groups", "cluster", "weights", "instrument", "absorb")
  design <- column_arguments(roles, table)
  model <- model_columns(given[[1]], table, names(design$columns), parent.frame())
  refuse_inside(model$recipe, design$options$treatment, "List only controls in the formula.")
  refuse_final_labels(roles$groups, model$recipe$outcomes, given[[2]])
  options <- c(formula = model$text, design$options, mget(c("reference", "vcov", "level")))
  call_python("interaction_test", options, NULL, c(model$columns, design$columns), model$about)
}
