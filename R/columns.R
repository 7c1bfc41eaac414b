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

# The calling function's arguments of these names, each as its `code` and the `env` that it was
# written in. Behind `...`, as in lapply(), that is not the caller's.
as_written <- function(...) {
  frame <- parent.frame()
  lapply(stats::setNames(nm = c(...)), function(name) {
    found <- eval(as.call(list(rlang::enquo0, as.name(name))), frame)
    env <- rlang::quo_get_env(found)
    if (identical(env, emptyenv())) env <- baseenv() # the argument is a plain value
    list(code = rlang::quo_get_expr(found), env = env)
  })
}

# The names in such an argument, for functions that take no expression. Lists stay lists.
written_names <- function(argument, data) {
  known <- if (is.data.frame(data)) names(data) else names(dimnames(data))
  refuse_two_meanings(argument$code, known, argument$env)
  known <- as.list(stats::setNames(nm = known[nzchar(known)]))
  found <- evaluated(eval(argument$code, known, argument$env), "the names of columns")
  if (inherits(found, "formula")) all.vars(found) else found
}

# As in function(y) cfl_effect(match, y), where the data has a column y and y is "y2".
refuse_two_meanings <- function(code, columns, env) {
  name <- if (is.name(code)) as.character(code)
  if (isTRUE(name %in% columns)) {
    other <- tryCatch(get0(name, env, mode = "character"), error = function(error) NULL)
    if (length(other) == 1 && other != name && other %in% columns) {
      abort(
        "`", name, "` is a column, and also a variable that names the column '", other, "'. ",
        "Put the one that you mean in quotes, or rename the variable."
      )
    }
  }
}

# For each option, the operators that join columns as in a formula. Others are arithmetic.
joining_operators <- function(option) {
  if (option %in% c("absorb", "strata", "cluster", "exact", "groups", "by")) {
    c("+", ":", "*", "^")
  } else if (option == "adjust") {
    c("+", ":", "*")
  } else if (option %in% c("mahvars", "covariates")) {
    "+"
  }
}

# Whether only these operators, and no constant, stand between the variables.
joins_variables <- function(code, operators) {
  others <- c("%%", "%/%", "<", ">", "<=", ">=", "==", "!=", "&", "|", "!")
  if (!is_call_to(code, c(term_operators, others))) {
    return(is.language(code))
  }
  parts <- vapply(as.list(code)[-1], joins_variables, TRUE, operators)
  is_call_to(code, c(operators, "(")) && all(parts)
}

# What an argument stands for: `columns` to send, `texts` that name them, and `computed` code.
# A caller that has evaluated the code passes its `value`, since code may be slow or random.
columns_of <- function(code, data, env, option,
                       value = value_of(code, data, env, paste0("`", option, "`"))) {
  refuse_two_meanings(code, names(data), env)
  if (is.name(code) && as.character(code) %in% names(data)) {
    code <- as.character(code)
  }
  if (is_call_to(code, c("c", "cbind"))) {
    return(merged(lapply(unname(as.list(code)[-1]), columns_of, data, env, option)))
  }
  if (is_call_to(code, term_operators) && joins_variables(code, joining_operators(option))) {
    return(joined_columns(code, data, env, option))
  }
  refuse_model_notation(code, data, option)
  if (inherits(value, "formula")) {
    formula_columns(value, data, option)
  } else if (inherits(value, "cfl_fit")) {
    with_texts(list("held-out macrostate" = cfl_heldout_labels(value)))
  } else if (is.null(value)) {
    list()
  } else if (NROW(value) == nrow(data)) {
    name <- sent_name(if (is.language(code)) deparse1(code) else option)
    # The whole is a column, so only its parts can be constants.
    computed <- with_arguments(code, function(part) with_constants(part, data, env))
    c(
      with_texts(stats::setNames(list(value), name)),
      list(computed = stats::setNames(list(computed), name))
    )
  } else {
    text_columns(value, data, env, option)
  }
}

# Notation that R would evaluate as arithmetic, though it was surely meant as in a formula.
refuse_model_notation <- function(code, data, option) {
  if (length(columns_read(code, data)) < 2 || is.null(joining_operators(option))) {
    return(invisible())
  }
  if (option == "absorb" && is_call_to(code, c("[", "[[")) && is.name(code[[2]])) {
    abort("`absorb` takes no varying slopes. Put ", deparse1(code[[3]]), " in the formula instead.")
  }
  takes_ids <- option %in% c("absorb", "strata", "cluster", "exact")
  suspect <- if (takes_ids) term_operators else c("+", ":")
  if (is_call_to(code, suspect) && joins_variables(code, term_operators)) refuse_operators(option)
}

refuse_operators <- function(option) {
  allowed <- toString(joining_operators(option) %or% "+")
  abort("`", option, "` takes variables joined by ", allowed, ". Put a calculation inside I().")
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
  if (length(formula) != 2) abort("`", option, "` takes a formula with no left side.")
  is_joined <- joins_variables(right, joining_operators(option) %or% "+")
  if (is_call_to(right, c(term_operators, "|")) && !is_joined) refuse_operators(option)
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

# For arguments `as_written`: the columns to send, and each argument as their names.
column_arguments <- function(arguments, data, keywords = character()) {
  found <- options <- list()
  for (option in names(arguments)) {
    code <- arguments[[option]]$code
    env <- arguments[[option]]$env
    reads_data <- any(variables_in(code) %in% names(data))
    value <- if (!reads_data) evaluated(eval(code, env), paste0("`", option, "`"))
    word <- is.character(value) && length(value) == 1 && value %in% keywords
    if (word || inherits(value, "python.builtin.object") || isTRUE(value) || isFALSE(value)) {
      options[[option]] <- value
      next
    }
    part <- if (reads_data) {
      columns_of(code, data, env, option)
    } else {
      columns_of(code, data, env, option, value)
    }
    if (length(part$columns)) {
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
