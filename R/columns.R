# Arguments that stand for columns: bare or quoted names, one-sided formulas, or values.

plain_table <- function(data) {
  if (!is.data.frame(data)) {
    abort("`data` must be a data frame, not a ", class(data)[1], ". Use as.data.frame().")
  }
  structure(as.list(data), class = "data.frame", row.names = .set_row_names(nrow(data)))
}

# A data.table can be sorted in place, which would leave a result with rows out of order.
kept_table <- function(data) if (inherits(data, "data.table")) data.table::copy(data) else data

# Python's formulas quote names with backticks, so a name cannot hold one.
sent_name <- function(name) gsub("`", "'", name, fixed = TRUE)

quoted_name <- function(name) paste0("`", name, "`")

named_columns <- function(names, data, what) {
  if (!is.character(names) || anyNA(names)) {
    abort(what, " must name a column, or have one value for each of the ", nrow(data), " rows.")
  }
  absent <- setdiff(names, c(names(data), sent_name(names(data))))
  if (length(absent)) {
    close <- names(data)[which.min(utils::adist(absent[1], names(data), ignore.case = TRUE))]
    abort("The data has no column '", absent[1], "'. The closest is '", close, "'.")
  }
  repeated <- intersect(names, names(data)[duplicated(names(data))])
  if (length(repeated)) {
    abort("Several columns are named '", repeated[1], "'. Rename all but one.")
  }
  places <- match(sent_name(names), sent_name(names(data)))
  stats::setNames(as.list(data)[places], sent_name(names))
}

# For each option, the operators that join columns as in a formula. Others are arithmetic.
joining_operators <- function(option) {
  if (option %in% c("absorb", "strata", "cluster", "exact", "groups", "by")) {
    c("+", ":", "*", "^")
  } else if (option %in% c("mahvars", "covariates", "adjust")) {
    c("+", ":")
  }
}

# Whether only these operators, and no constant, stand between the variables.
joins_variables <- function(code, operators) {
  if (
    !is_call_to(
      code,
      c(term_operators, "%%", "%/%", "<", ">", "<=", ">=", "==", "!=", "&", "|", "!")
    )
  ) {
    return(is.language(code))
  }
  parts <- vapply(as.list(code)[-1], joins_variables, TRUE, operators)
  is_call_to(code, c(operators, "(")) && all(parts)
}

# What an argument stands for: `columns` to send, `texts` that name them, and `computed` code.
columns_of <- function(code, data, env, option) {
  what <- paste0("`", option, "`")
  if (is.name(code) && as.character(code) %in% names(data)) {
    code <- as.character(code)
  }
  if (is_call_to(code, c("c", "cbind"))) {
    return(merged(lapply(unname(as.list(code)[-1]), columns_of, data, env, option)))
  }
  if (is_call_to(code, term_operators) && joins_variables(code, joining_operators(option))) {
    return(joined_columns(code, data, env, option))
  }
  if (
    option == "absorb" && is_call_to(code, c("[", "[[")) && deparse1(code[[2]]) %in% names(data)
  ) {
    abort("`absorb` takes no varying slopes. Put ", deparse1(code[[3]]), " in the formula instead.")
  }
  value <- value_of(code, data, env, what)
  if (inherits(value, "formula")) {
    formula_columns(value, data, option)
  } else if (inherits(value, "cfl_fit")) {
    with_texts(list("held-out macrostate" = cfl_heldout_labels(value)))
  } else if (is.null(value)) {
    list()
  } else if (NROW(value) == nrow(data)) {
    name <- sent_name(if (is.language(code)) deparse1(code) else option)
    c(
      with_texts(stats::setNames(list(value), name)),
      list(computed = stats::setNames(list(code), name))
    )
  } else {
    text_columns(value, data, env, option)
  }
}

# Text names columns, or crosses them as in "region:year".
text_columns <- function(texts, data, env, option) {
  crossing <- is.character(texts) && length(joining_operators(option))
  merged(lapply(if (crossing) texts else list(texts), function(text) {
    code <- if (crossing && !text %in% names(data)) tryCatch(str2lang(text), error = identity)
    if (is_call_to(code, term_operators) && joins_variables(code, joining_operators(option))) {
      joined_columns(code, data, env, option)
    } else {
      with_texts(named_columns(text, data, paste0("`", option, "`")))
    }
  }))
}

formula_columns <- function(formula, data, option) {
  right <- formula[[length(formula)]]
  allowed <- c("+", joining_operators(option), if (option == "adjust") "*")
  if (
    length(formula) != 2 ||
      !joins_variables(right, allowed) && is_call_to(right, c(term_operators, "|"))
  ) {
    abort(
      "`",
      option,
      "` takes a one-sided formula whose variables are joined by ",
      toString(unique(allowed)),
      ". Put a calculation inside I()."
    )
  }
  if (!is_call_to(right, term_operators)) {
    return(columns_of(right, data, environment(formula), option))
  }
  found <- joined_columns(right, data, environment(formula), option)
  if (is.null(joining_operators(option))) {
    found$texts <- names(found$columns)
  }
  found
}

# Python does the algebra, on the variables' names.
joined_columns <- function(code, data, env, option) {
  parts <- list()
  text <- with_variables_named(code, function(variable) {
    part <- columns_of(variable, data, env, option)
    parts[[length(parts) + 1]] <<- part
    paste0("(", paste(quoted_name(names(part$columns)), collapse = " + "), ")")
  })
  found <- merged(parts)
  found$texts <- text
  found
}

with_texts <- function(columns) list(columns = columns, texts = names(columns))

merged <- function(parts) {
  fields <- c(columns = "columns", texts = "texts", computed = "computed")
  lapply(fields, function(field) do.call(c, unname(lapply(parts, `[[`, field))))
}

# For arguments of the calling function: the columns to send, and each argument as their names.
column_arguments <- function(expressions, data, env, keywords = character()) {
  found <- options <- list()
  for (option in names(expressions)) {
    code <- expressions[[option]]
    reads_data <- any(variables_in(code) %in% names(data))
    value <- if (!reads_data) evaluated(eval(code, env), paste0("`", option, "`"))
    word <- is.character(value) && length(value) == 1 && value %in% keywords
    if (word || inherits(value, "python.builtin.object") || isTRUE(value) || isFALSE(value)) {
      options[[option]] <- value
    } else if (length((part <- columns_of(code, data, env, option))$columns)) {
      found[[option]] <- part
      options[[option]] <- if (length(part$texts) == 1) part$texts else as.list(part$texts)
    }
  }
  c(merged(found), list(options = options))
}

# Whether a pipe has put the data before the formula.
is_piped <- function(first) inherits(first, c("data.frame", "cfl_match", "matchit"))

#' @export
`[.cfl_labelled` <- function(x, ...) {
  structure(NextMethod(), labels = attr(x, "labels"), class = class(x))
}

#' @export
droplevels.cfl_labelled <- function(x, ...) {
  structure(NextMethod(), labels = attr(x, "labels"), class = class(x))
}
