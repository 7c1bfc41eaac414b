# R evaluates its own formulas and column arguments, and sends Python the resulting columns.

plain_table <- function(data) {
  if (!is.data.frame(data)) {
    abort("`data` must be a data frame, not a ", class(data)[1], ". Use as.data.frame().")
  }
  structure(as.list(data), class = "data.frame", row.names = .set_row_names(nrow(data)))
}

# Python's formulas quote names with backticks, so a name cannot hold one.
sent_name <- function(name) gsub("`", "'", name, fixed = TRUE)

evaluated <- function(code, what) {
  tryCatch(code, error = function(error) {
    if (inherits(error, "cflstat_error")) stop(error)
    abort("Cannot evaluate ", what, ": ", first_line(conditionMessage(error)), ". Check the names.")
  })
}

with_plain_columns <- function(data, expression) {
  used <- intersect(all.vars(expression), names(data))
  data[used] <- Map(plain_column, data[used], used)
  data
}

# The named columns that an argument stands for: bare or quoted names, a formula, or values.
columns_of <- function(expression, data, env, option) {
  each <- function(parts, env) do.call(c, lapply(unname(parts), columns_of, data, env, option))
  if (is.name(expression) && as.character(expression) %in% names(data)) {
    expression <- as.character(expression)
  }
  if (is.call(expression) && deparse1(expression[[1]]) %in% c("c", "cbind")) {
    return(each(as.list(expression)[-1], env))
  }
  what <- paste0("`", option, "`")
  value <- evaluated(eval(expression, with_plain_columns(data, expression), env), what)
  if (inherits(value, "formula")) {
    each(as.list(attr(stats::terms(value), "variables"))[-1], environment(value))
  } else if (inherits(value, "cfl_fit")) {
    list("held-out macrostate" = cfl_heldout_labels(value))
  } else if (is.null(value) || NROW(value) == nrow(data)) {
    if (!is.null(value)) stats::setNames(list(value), sent_name(short_name(expression, option)))
  } else {
    named_columns(value, data, what)
  }
}

short_name <- function(expression, option) {
  if (is.language(expression)) substr(deparse1(expression), 1, 80) else option
}

named_columns <- function(names, data, what) {
  if (!is.character(names) || anyNA(names)) {
    abort(what, " must name a column, or have one value for each of the ", nrow(data), " rows.")
  }
  absent <- setdiff(names, names(data))
  if (length(absent)) {
    close <- names(data)[which.min(utils::adist(absent[1], names(data), ignore.case = TRUE))]
    abort("The data has no column '", absent[1], "'. The closest is '", close, "'.")
  }
  stats::setNames(as.list(data)[names], sent_name(names))
}

# For arguments of the calling function: the columns to send, and each argument as their names.
column_arguments <- function(expressions, data, env, keywords = character()) {
  columns <- options <- list()
  for (option in names(expressions)) {
    expression <- expressions[[option]]
    is_column <- is.name(expression) && as.character(expression) %in% names(data)
    value <- if (!is_column) tryCatch(eval(expression, env), error = function(error) NULL)
    word <- is.character(value) && length(value) == 1 && value %in% keywords
    if (word || inherits(value, "python.builtin.object") || isTRUE(value) || isFALSE(value)) {
      options[[option]] <- value
    } else if (length(found <- columns_of(expression, data, env, option))) {
      columns <- c(columns, found)
      options[[option]] <- if (length(found) == 1) names(found) else as.list(names(found))
    }
  }
  list(columns = columns, options = options)
}

# The formula's variables as columns, the same formula in their names, and terms to predict with.
model_columns <- function(formula, data, reserved, env) {
  formula <- evaluated(stats::as.formula(formula, env), "the formula")
  if (length(formula) != 3 || (is.call(formula[[3]]) && identical(formula[[3]][[1]], quote(`|`)))) {
    abort(
      "The formula must look like outcome ~ age + education. Give fixed effects and instruments ",
      "in `absorb` and `instrument`."
    )
  }
  others <- data[0, setdiff(names(data), reserved), drop = FALSE]
  whole <- evaluated(suppressWarnings(stats::terms(formula, data = others)), "the formula")
  if (!is.null(attr(whole, "offset"))) abort("Subtract the offset() from the outcome instead.")
  used <- stats::reformulate(c("1", labels(whole)), formula[[2]], env = environment(formula))
  frame <- model_frame(used, data)
  parts <- variable_parts(frame)
  quoted <- lapply(parts, function(columns) paste0("`", names(columns), "`"))
  sums <- vapply(quoted, function(names) paste0("(", paste(names, collapse = " + "), ")"), "")
  terms <- attr(frame, "terms")
  right <- vapply(seq_along(labels(terms)), function(at) {
    paste(sums[attr(terms, "factors")[, at] > 0], collapse = ":")
  }, "")
  left <- paste(quoted[[1]], collapse = ", ")
  list(
    columns = do.call(c, unname(parts)),
    text = paste0(
      if (length(quoted[[1]]) > 1) paste0("cbind(", left, ")") else left,
      " ~ ", if (length(right)) paste(right, collapse = " + ") else "1"
    ),
    formula = formula,
    terms = terms
  )
}

model_frame <- function(formula, data) {
  data <- with_plain_columns(data, formula)
  evaluated(stats::model.frame(formula, data, na.action = stats::na.pass), "the formula")
}

# For each variable of a model frame, its named columns: one, or several as from poly().
variable_parts <- function(frame) {
  Map(function(values, name) {
    if (NCOL(values) == 1) {
      return(stats::setNames(list(values), sent_name(name)))
    }
    suffixes <- colnames(values)
    if (is.null(suffixes)) suffixes <- character(ncol(values))
    bare <- startsWith(name, "cbind(") & nzchar(suffixes)
    names <- ifelse(bare, suffixes, paste0(name, seq_len(ncol(values))))
    stats::setNames(lapply(seq_along(names), function(at) values[, at]), sent_name(names))
  }, frame, names(frame))
}

# The covariates of new rows, and perhaps their outcomes, as the fit's own were sent.
predictor_columns <- function(fit, data, outcomes = FALSE) {
  if (is.null(fit$terms)) {
    return(named_columns(c(fit$sources, if (outcomes) fit$outcome_sources), data, "A covariate"))
  }
  terms <- if (outcomes) fit$terms else stats::delete.response(fit$terms)
  named_columns(intersect(all.vars(terms), fit$column_names), data, "A covariate")
  do.call(c, unname(variable_parts(model_frame(terms, data))))
}

covariate_names <- function(fit) {
  if (is.null(fit$terms)) {
    return(fit$sources)
  }
  intersect(all.vars(stats::delete.response(fit$terms)), fit$column_names)
}

# Whether a pipe has put the data before the formula.
is_piped <- function(first) inherits(first, c("data.frame", "cfl_match", "matchit"))
