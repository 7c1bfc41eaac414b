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
#' @details
#' The macrostates are the observational partition of Chalupka, Eberhardt and Perona (2017), in
#' which two values of the covariates \eqn{X} are equivalent when they give the outcome \eqn{Y} the
#' same distribution:
#' \deqn{x \sim x' \iff P(Y \mid X = x) = P(Y \mid X = x').}{
#'   x ~ x' if and only if P(Y | X = x) = P(Y | X = x').}
#' It is estimated in three steps.
#'
#' 1. A continuous outcome is cut into bins (Huang, Lu and Tolbert 2025). The `learner`, by default
#'    an ensemble of small neural networks, predicts each bin's probability \eqn{p_b(x)}, in each
#'    arm if there is a treatment.
#' 2. Rows are clustered by the Hellinger distance between their predictions, whose square is
#'    proportional to
#'    \eqn{\sum_b (\sqrt{p_b(x)} - \sqrt{p_b(x')})^2}{sum_b (sqrt p_b(x) - sqrt p_b(x'))^2}. Without
#'    `k` or a treatment, clusters are merged while held-out rows cannot tell them apart.
#' 3. The macrostates are numbered from 1 by rising mean outcome.
#'
#' `target = "effect"` groups rows by their predicted treatment effect instead.
#'
#' With a treatment, outcome models and the propensity score are cross-fitted in five folds
#' (Chernozhukov et al. 2018). [cfl_effects()] gives the estimator. Fix `k` beforehand: trying
#' several and reporting the best p-value is invalid.
#'
#' @section Designs:
#' Every design assumes that the covariates were fixed before treatment, and that rows or clusters
#' are independent.
#'
#' | Design | Also assumes | Default estimand |
#' |---|---|---|
#' | `propensity = "design"`, or a column | Random assignment within `strata` | ATE |
#' | `propensity = "estimate"` | No unmeasured confounder | Overlap-weighted effect |
#' | `instrument` | The same of the instrument, exclusion, no defiers | The same, among compliers |
#' | `absorb` | Parallel trends | The fixed-effects coefficient |
#' | A match as `data` | No unmeasured confounder | That of the match |
#'
#' Overlap weights are those of Li, Morgan and Zaslavsky (2018), and compliers those of Imbens and
#' Angrist (1994).
#'
#' @param formula As in [lm()]. `cbind()` names several outcomes. Leave the treatment out.
#' @param data A data frame, or the result of [cfl_match()] or `MatchIt::matchit()`. It may come
#'   first, as in a pipe. The path of a Parquet folder, which may be larger than memory, needs
#'   `install_cflstat(dask = TRUE)`; Python then evaluates the formula.
#' @param treatment The column of arms.
#' @param reference The control arm. By default one with a usual name, such as control, none or 0,
#'   and else a factor's first level. An unclear case is refused.
#' @param propensity `"estimate"` assumes only that the covariates hold all confounders. `"design"`
#'   says that assignment was random within `strata`. Or a column of known propensity scores: the
#'   probability of the arm that is not the `reference`.
#' @param strata The columns within which treatment was assigned, pairs included.
#' @param cluster Rows that share this column are split, resampled and counted together.
#'   `~ a:b` crosses two columns.
#' @param weights A column of sampling weights.
#' @param instrument A two-valued column that shifts the treatment. Effects are then on compliers.
#' @param absorb Columns of fixed effects: the unit, then the time. `~ id + region:year` crosses
#'   the last two, as does `region^year`.
#' @param k The number of macrostates. By default 3 with a treatment, else chosen from the data.
#' @param epsilon In place of `k`: find the fewest macrostates whose members' probabilities of each
#'   outcome bin differ from their macrostate's by at most this.
#' @param deviation Whether `epsilon` bounds the `"average"` member or the `"worst"`.
#' @param target Group by the distribution of the `"outcome"`, or by the predicted `"effect"`.
#' @param bins The number of outcome bins, or their edges. By default they are chosen from the data.
#' @param binning Equal `"frequency"`, equal `"width"`, or by `"entropy"`.
#' @param learner A scikit-learn classifier or regressor, made with `reticulate::import()`.
#' @param partitioner `"kmeans"`, `"dbscan"` or a scikit-learn clusterer.
#' @param seed Fixes every result. R's own random numbers are neither used nor changed.
#' @param n_jobs Processes for fitting a `learner`, and for [cfl_stability()].
#' @param device `"cpu"`, `"cuda"`, or `"auto"` for a GPU where there is one.
#' @param progress Whether to show a progress bar. By default only long fits do.
#' @return A `cfl_fit`, which is a list that holds:
#' * `k`, `nobs`: the numbers of macrostates and of rows used.
#' * `labels`: each row's macrostate, or `NA` for a row that was dropped.
#' * `profile`, `rules`: as from [cfl_profile()] and [cfl_rules()].
#' * `effects`, `ate`, `heterogeneity`, `interaction_test`: with a treatment, as from
#'   [cfl_effects()], [cfl_ate()], [cfl_heterogeneity()] and [cfl_interaction_test()].
#'
#' Like an `lm` fit it holds the data; [cfl_save()] writes one that does not.
#' @references
#' Chalupka, K., Eberhardt, F. and Perona, P. (2017). Causal feature learning: an overview.
#' *Behaviormetrika* 44, 137-164.
#'
#' Chernozhukov, V., Chetverikov, D., Demirer, M., Duflo, E., Hansen, C., Newey, W. and Robins, J.
#' (2018). Double/debiased machine learning for treatment and structural parameters. *The
#' Econometrics Journal* 21, C1-C68.
#'
#' Huang, J., Lu, J. and Tolbert, A. W. (2025). Causal feature learning in the social sciences.
#' Preprint.
#'
#' Imbens, G. W. and Angrist, J. D. (1994). Identification and estimation of local average treatment
#' effects. *Econometrica* 62, 467-475.
#'
#' Li, F., Morgan, K. L. and Zaslavsky, A. M. (2018). Balancing covariates via propensity score
#' weighting. *Journal of the American Statistical Association* 113, 390-400.
#' @seealso [cfl_profile()] to describe the macrostates, [cfl_effects()] for their effects,
#'   [tidy.cfl_fit()] and [plot.cfl_result()] for methods, and \link{cflstat-package} for every
#'   function by task.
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
#' A job-training experiment, and survey respondents who can stand in for its controls.
#'
#' @param name `"nsw"` is the National Supported Work experiment (LaLonde 1986) in the 445-row
#'   sample of Dehejia and Wahba (1999); `"cps"` is their 15,992 controls from the Current
#'   Population Survey.
#' @return A data frame, from the Python package causaldata, with the columns:
#' * `treat`: 1 for those assigned to training, else 0.
#' * `age`, `educ`: age and schooling, in years.
#' * `black`, `hisp`, `marr`, `nodegree`: 1 for those who are Black, are Hispanic, are married, or
#'   have no high-school degree.
#' * `re74`, `re75`, `re78`: earnings in dollars in 1974, 1975 and, after training, 1978.
#' @references
#' Dehejia, R. H. and Wahba, S. (1999). Causal effects in nonexperimental studies: reevaluating the
#' evaluation of training programs. *Journal of the American Statistical Association* 94, 1053-1062.
#'
#' LaLonde, R. J. (1986). Evaluating the econometric evaluations of training programs with
#' experimental data. *The American Economic Review* 76, 604-620.
#' @seealso [cfl_read()] for your own files; [cfl()] and [cfl_match()] for analyses of these.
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
#' @return `cfl_save()` is called for the file that it writes. `cfl_load()` gives a `cfl_fit`, as
#'   described in [cfl()], without the data frame.
#' @seealso [predict.cfl_fit()] and [cfl_validate()] to use a loaded fit on new rows; [cfl_report()]
#'   to share its results as a page.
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
