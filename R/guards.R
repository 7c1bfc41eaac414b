# Python sees what R computes as an opaque column, so only R can tell what it was made from.

refuse_inside <- function(recipe, names, repair) {
  inside <- intersect(unlist(names), unlist(lapply(recipe$computed, `[[`, "reads")))
  inside <- intersect(inside, recipe$covariates)
  if (length(inside)) abort("'", inside[1], "' is part of a covariate's expression. ", repair)
}

# The columns that an argument reads, by bare or quoted name.
names_read <- function(argument, data, option = "outcome") {
  found <- if (!is.null(argument$code)) columns_of(argument$code, data, argument$env, option)
  intersect(c(names(found$columns), unlist(lapply(found$computed, all.vars))), names(data))
}

refuse_posttreatment <- function(fit, argument, data, outcome = NULL, option = "by") {
  if (is.null(argument$code) || !is.data.frame(data)) {
    return(invisible())
  }
  data <- plain_table(data)
  outcomes <- c(outcome_names(fit), names_read(outcome, data))
  late <- c(setdiff(outcomes, covariate_names(fit)), fit$assigned)
  read <- intersect(names_read(argument, data, option), late)
  if (length(read)) {
    abort(
      "'", read[1], "' is no pre-treatment covariate: it is the treatment, the instrument or part ",
      "of the outcome. Leave out whatever reads it."
    )
  }
}

# Groups written from fit$labels, predict() or augment()'s .label, for the outcome behind them.
refuse_final_labels <- function(argument, outcomes, data) {
  code <- if (is.language(argument$code)) argument$code
  symbols <- all.names(code)
  learned_from <- if (".label" %in% symbols) attr(data, "cfl_outcomes")
  if (any(c("labels", "predict") %in% symbols)) {
    for (fit in mget(all.vars(code), argument$env, inherits = TRUE, ifnotfound = list(NULL))) {
      if (inherits(fit, "cfl_fit") && is.data.frame(fit$data)) {
        same <- function(name) identical(fit$data[[name]], data[[name]])
        learned_from <- c(learned_from, Filter(same, outcome_names(fit)))
      }
    }
  }
  if (length(learned_from) && any(outcomes %in% learned_from)) {
    abort(
      "These groups come from fit$labels, which were learned from this outcome on these rows, so ",
      "a test across them would give false discoveries. Use cfl_interaction_test(fit), or pass ",
      "cfl_heldout_labels(fit)."
    )
  }
}
