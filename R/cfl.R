#' Learn macrostates, and a treatment's effect in each
#'
#' A macrostate is a group of rows whose outcomes have the same distribution. With a `treatment`,
#' each effect is that of the group printed beside it. A row's own outcome cannot pick its group,
#' because it counts under the label from models that never saw it.
#'
#' Columns may be bare or quoted names, one-sided formulas or vectors. A labelled column from haven
#' loses its missing codes, and is a factor if every other value has a label. In an expression it
#' answers to both its codes and its labels, as in `sex == 2` or `sex == "female"`.
#'
#' @param formula As in [lm()]. `cbind()` names several outcomes. Leave the treatment out.
#' @param data A data frame, or the result of [cfl_match()] or `MatchIt::matchit()`. It may come
#'   first, as in a pipe. The path of a Parquet folder, which may be larger than memory, needs
#'   `install_cflstat(dask = TRUE)`; Python then evaluates the formula.
#' @param treatment The column of arms.
#' @param reference The control arm. By default one with a usual name, such as control, none or 0,
#'   and else a factor's first level. An unclear case is refused.
#' @param propensity `"estimate"` assumes only that the covariates hold all confounders. `"design"`
#'   says that assignment was random within `strata`. Or a column of known chances of the arm that
#'   is not the `reference`.
#' @param strata The columns within which treatment was assigned, pairs included.
#' @param cluster Rows that share this column are split, resampled and counted together.
#'   `~ a:b` crosses two columns.
#' @param weights A column of sampling weights.
#' @param instrument A two-valued column that shifts the treatment. Effects are then on compliers.
#' @param absorb Columns of fixed effects: the unit, then the time. `~ id + region:year` crosses
#'   the last two, as does `region^year`.
#' @param k The number of macrostates. By default 3 with a treatment, else chosen from the data.
#' @param epsilon In place of `k`: find the fewest macrostates whose members' chances of each
#'   outcome bin stray from their macrostate's by at most this.
#' @param deviation Whether `epsilon` bounds the `"average"` member or the `"worst"`.
#' @param target Group by the distribution of the `"outcome"`, or by the predicted `"effect"`.
#' @param bins The number of outcome bins, or their edges.
#' @param binning Equal `"frequency"`, equal `"width"`, or by `"entropy"`.
#' @param learner A scikit-learn classifier or regressor, made with `reticulate::import()`.
#' @param partitioner `"kmeans"`, `"dbscan"` or a scikit-learn clusterer.
#' @param seed Fixes every result. R's own random numbers are neither used nor changed.
#' @param n_jobs Processes for fitting a `learner`, and for [cfl_stability()].
#' @param device `"cpu"`, `"cuda"`, or `"auto"` for a GPU where there is one.
#' @param progress Show a bar: always, never, or by default only on long fits.
#' @return A `cfl_fit`: a list with `k`, `labels` and `profile`. Like an `lm` fit it holds the data;
#'   [cfl_save()] writes one that does not. See [cfl_effects()] and [tidy.cfl_fit()].
#' @examplesIf cfl_ready()
#' nsw <- cfl_dataset("nsw")
#' fit <- cfl(I(re78 - re75) ~ age + educ + re75, nsw, treatment = treat, propensity = "design")
#' fit
#' @export
cfl <- function(formula, data, treatment = NULL, reference = NULL, propensity = "estimate",
                strata = NULL, cluster = NULL, weights = NULL, instrument = NULL, absorb = NULL,
                k = NULL, epsilon = NULL, deviation = "average", target = "outcome", bins = NULL,
                binning = "frequency", learner = NULL, partitioner = "kmeans", seed = 0,
                n_jobs = 1, device = "cpu", progress = NULL) {
  given <- if (is_piped(formula)) list(data, formula) else list(formula, data)
  env <- parent.frame()
  roles <- as_written(
    "treatment", "propensity", "strata", "cluster", "weights", "instrument", "absorb"
  )
  source <- if (inherits(given[[2]], "matchit")) as_cfl_match(given[[2]]) else given[[2]]
  matched <- if (inherits(source, "cfl_match")) source
  original <- if (is.null(matched)) source else matched$data
  table <- if (is.character(original)) folder_schema(original) else plain_table(original)
  design <- column_arguments(roles, table, c("estimate", "design"))
  options <- c(design$options, mget(c(
    "reference", "k", "epsilon", "deviation", "target", "bins", "binning", "learner", "partitioner",
    "seed", "n_jobs", "device", "progress"
  )))
  if (is.character(original)) {
    if (length(design$computed)) abort("For a Parquet folder, design options must name columns.")
    text <- formula_text(given[[1]])
    return(call_python("cfl", c(formula = text, data = full_path(original), options)))
  }
  model <- model_columns(given[[1]], table, c(names(design$columns), matched$design_columns), env)
  assigned <- c(design$options[c("treatment", "instrument")], matched$design_columns[1])
  refuse_inside(model$recipe, assigned, "Macrostates would reveal it: remove it from the formula.")
  options <- c(formula = model$text, options)
  fit <- call_python("cfl", options, matched, c(model$columns, design$columns), model$about)
  fit[c("recipe", "data")] <- list(model$recipe, kept_table(original))
  fit$computed_design <- lapply(design$computed, frozen, table, env)
  fit
}

# A table with the folder's column names and no rows.
folder_schema <- function(path) {
  names <- call_python("column_names", list(path = full_path(path)))
  list2DF(stats::setNames(rep(list(numeric()), length(names)), names))
}

formula_text <- function(formula) if (is.character(formula)) formula else deparse1(formula)

#' Example data
#'
#' @param name `"nsw"` is the National Supported Work experiment (LaLonde 1986) in the sample of
#'   Dehejia and Wahba (1999); `"cps"` is their controls from the Current Population Survey.
#' @return A data frame, from the Python package causaldata.
#' @examplesIf cfl_ready()
#' head(cfl_dataset("nsw"))
#' @export
cfl_dataset <- function(name) call_python("datasets.load", list(name = name))

#' Save a fit without its data, for R or Python
#'
#' By default the file holds nothing that describes fewer than five people. [saveRDS()] also works,
#' but keeps the data. A loaded fit predicts from the formula's own columns, with the means and
#' knots of the fitted rows. It runs no function but R's arithmetic and those in `functions`.
#'
#' @param fit A result of [cfl()].
#' @param path The file.
#' @param include_data Keep the rows, which labels and most follow-up questions need.
#' @param include_model Keep the model that [predict()] needs.
#' @param functions A named list of any functions of your own that the formula calls.
#' @return `cfl_load()` gives the fit.
#' @examplesIf cfl_ready()
#' cfl_save(cfl(re78 ~ age + re75, cfl_dataset("nsw"), k = 2), path <- tempfile())
#' cfl_load(path)$k
#' @export
cfl_save <- function(fit, path, include_data = FALSE, include_model = TRUE) {
  path <- full_path(path)
  invisible(ask(fit, "save", mget(c("path", "include_data", "include_model"))))
}

#' @rdname cfl_save
#' @export
cfl_load <- function(path, functions = list()) {
  named <- is.list(functions) && sum(nzchar(names(functions))) == length(functions)
  if (!named || !all(vapply(functions, is.function, TRUE))) {
    abort("`functions` must be a named list of functions, such as list(cube = cube).")
  }
  fit <- call_python("load_fit", list(path = full_path(path)))
  fit$functions <- functions
  fit
}

ask <- function(fit, name, options = list(), columns = NULL) {
  call_python(name, options, expect_class(fit, "cfl_fit"), columns)
}

# As `ask`, for questions with arguments that name further columns of the data.
ask_with_columns <- function(x, name, arguments, options, data) {
  is_own <- identical(data, x$data)
  if (is_own && all(vapply(arguments, function(one) is.null(one$code), TRUE))) {
    return(call_python(name, options, x))
  }
  if (is.null(data)) abort("This fit holds no data. Pass the data that it was fitted to as `data`.")
  table <- plain_table(data)
  found <- column_arguments(arguments, table)
  columns <- c(found$columns, if (!is_own) fitted_columns(x, table))
  call_python(name, c(found$options, options), x, columns, list(fitted_rows = is_own))
}

# Those of the fit's own columns that a table has, by which Python checks the order of its rows.
fitted_columns <- function(fit, data) {
  own <- c(fit$outcome_sources, fit$sources, fit$assigned)
  found <- named_columns(intersect(own, names(data)), data, "A variable")
  if (length(found)) found else predictor_columns(fit, data, outcomes = TRUE)
}
