# One variable of a formula. Python evaluates it where it can, so that a fit remembers its means and
# knots in a form that a file can hold. R evaluates the rest.

term_operators <- c("+", "-", "*", ":", "/", "^", "%in%", "(")

is_call_to <- function(code, functions) {
  is.call(code) && is.name(code[[1]]) && as.character(code[[1]]) %in% functions
}

evaluated <- function(code, what) {
  tryCatch(code, error = function(error) {
    if (inherits(error, "cflstat_error")) {
      stop(error)
    }
    abort("Cannot evaluate ", what, ": ", first_line(conditionMessage(error)), ". Check the names.")
  })
}

# As all.vars(), but other$age does not read the column age.
variables_in <- function(code) {
  if (!is.call(code) || !any(c("$", "@") %in% all.names(code))) {
    return(if (is.language(code)) all.vars(code))
  }
  parts <- if (is_call_to(code, c("$", "@"))) as.list(code)[2] else as.list(code)[-1]
  unique(unlist(lapply(parts, variables_in)))
}

columns_read <- function(code, data) as.character(intersect(variables_in(code), names(data)))

# The call with `change` applied to each argument that is itself code.
with_arguments <- function(code, change) {
  if (is.call(code) && !is_call_to(code, c("$", "@", "::", ":::", "function"))) {
    for (at in seq_along(code)[-1]) {
      if (is.call(code[[at]]) || (is.name(code[[at]]) && nzchar(code[[at]]))) {
        code[at] <- list(change(code[[at]]))
      }
    }
  }
  code
}

# With the session's values written in, so that later changes to them do not reach the fit.
with_constants <- function(code, data, env) {
  variables <- variables_in(code)
  if (length(variables) && !any(variables %in% names(data))) {
    value <- tryCatch(eval(code, env), error = function(error) NULL)
    if (length(value) && is.atomic(value) && NROW(value) != nrow(data) && is.null(dim(value))) {
      return(if (inherits(value, "Date")) call("as.Date", format(unname(value))) else unname(value))
    }
  }
  with_arguments(code, function(part) with_constants(part, data, env))
}

code_text <- function(code) deparse1(code, control = c("keepNA", "digits17", "showAttributes"))

called_functions <- function(code) {
  if (is.call(code)) {
    unique(c(deparse1(code[[1]]), unlist(lapply(as.list(code)[-1], called_functions))))
  }
}

# Whether the code's functions and columns mean to R what they mean to Python.
is_ordinary <- function(code, data, env) {
  is_stock <- function(name) {
    found <- get0(name, env, mode = "function")
    home <- if (!is.null(found)) environmentName(environment(found) %or% baseenv())
    is.null(home) ||
      home %in% c("base", "stats", "splines", "haven", "forcats", "survival", "bit64")
  }
  known <- c(
    "numeric", "integer", "logical", "character", "factor", "ordered", "Date", "IDate", "AsIs",
    "double", "integer64", "haven_labelled", "haven_labelled_spss", "vctrs_vctr", "cfl_labelled",
    "labelled"
  )
  read <- columns_read(code, data)
  length(read) &&
    setequal(read, variables_in(code)) &&
    all(unlist(lapply(data[read], class)) %in% known) &&
    all(vapply(called_functions(code), is_stock, TRUE))
}

`%or%` <- function(value, other) if (is.null(value)) other else value

# Python's values for the code, or TRUE if they are not wanted. NULL if only R can evaluate it.
in_python <- function(code, data, env, name, values = FALSE, new_rows = FALSE) {
  if (is_ordinary(code, data, env)) {
    options <- list(code = code_text(code), name = name, values = values, new_rows = new_rows)
    call_python("evaluated", options, columns = named_columns(columns_read(code, data), data, name))
  }
}

# R's own value. Python has a say where levels are named or codes have labels, to catch mistakes.
value_of <- function(code, data, env, what, new_rows = FALSE) {
  read <- columns_read(code, data)
  labelled <- Filter(function(name) is_labelled(data[[name]]), read)
  has_levels <- any(vapply(data[read], function(x) is.factor(x) || is.character(x), TRUE))
  if (is.call(code) && (length(labelled) || has_levels)) {
    plain <- with_constants(code, data, env)
    found <- in_python(plain, data, env, deparse1(code), length(labelled) > 0, new_rows)
    if (length(labelled) && !is.null(found)) {
      return(found)
    }
    code <- with_arguments(code, function(part) {
      is_checked <- is.call(part) && is_ordinary(part, data, env) && length(labelled)
      (if (is_checked) in_python(part, data, env, deparse1(part), TRUE, new_rows)) %or% part
    })
    labelled <- intersect(labelled, variables_in(code))
  }
  if (length(labelled)) {
    requireNamespace("haven", quietly = TRUE)
  }
  mask <- named_columns(read, data, what)
  mask[sent_name(labelled)] <- lapply(data[labelled], without_missing_codes)
  value <- evaluated(eval(code, stats::setNames(mask, read), env), what)
  if (is.call(code) && is.numeric(value) && NROW(value) == nrow(data)) {
    # Python refuses codes that mean no answer, wherever they have become numbers.
    counted <- data[stats::complete.cases(value), labelled, drop = FALSE]
    for (name in labelled) {
      in_python(call("as.numeric", as.name(name)), counted, baseenv(), deparse1(code))
    }
  }
  value
}

without_missing_codes <- function(x) {
  codes <- as.vector(unclass(x))
  range <- attr(x, "na_range") %or% c(Inf, -Inf)
  coded <- codes %in%
    attr(x, "na_values") |
    (is.numeric(codes) & codes >= range[1] & codes <= range[2])
  `attributes<-`(replace(codes, which(coded), NA), attributes(x))
}

# The code with whatever it finds in all rows, such as a mean, knots or levels, written in.
frozen <- function(code, data, env, nested = FALSE) {
  if (!is.call(code) || !length(columns_read(code, data))) {
    return(code)
  }
  if (!is_call_to(code, c("~", "function"))) {
    value <- tryCatch(suppressWarnings(value_of(code, data, env, "")), error = function(error) NULL)
    if (is.atomic(value) && length(value) && NROW(value) != nrow(data)) {
      return(value)
    }
    # A fit knows a term's own levels by name, but as.numeric(factor(x)) needs their order.
    if (nested && is_call_to(code, c("factor", "as.factor")) && length(code) == 2) {
      code <- call("factor", code[[2]], levels = levels(value))
    }
    code <- stats::makepredictcall(value, code)
  }
  with_arguments(code, function(part) frozen(part, data, env, nested = TRUE))
}

# Whether each row's value is the same in other company, as predict() needs it to be.
is_rowwise <- function(code, value, data, env) {
  plain <- function(x) if (is.factor(x)) as.character(x) else as.vector(unclass(x))
  ranked <- order(plain(if (is.matrix(value)) value[, 1] else value))
  scattered <- rev(unique(round(seq(1, nrow(data), length.out = min(200, nrow(data) / 3)))))
  all(vapply(
    list(scattered, utils::head(ranked, 5), utils::tail(ranked, 5)),
    function(rows) {
      some <- data[rows, columns_read(code, data), drop = FALSE]
      again <- tryCatch(
        suppressWarnings(value_of(code, some, env, "", TRUE)),
        error = function(error) NULL
      )
      isTRUE(all.equal(plain(again), plain(if (is.matrix(value)) value[rows, ] else value[rows])))
    },
    TRUE
  ))
}

# The functions that a fit from a file may call. None of them reaches beyond its arguments.
pure_functions <- list(
  base = c(
    "(", "+", "-", "*", "/", "^", "%%", "%/%", "%in%", "<", ">", "<=", ">=", "==", "!=", "&", "|",
    "!", ":", "[", "c", "list", "I", "abs", "acos", "asin", "asinh", "atan", "atanh", "ceiling",
    "cos", "cosh", "exp", "expm1", "floor", "gamma", "lgamma", "log", "log10", "log1p", "log2",
    "pmax", "pmin", "round", "sign", "signif", "sin", "sinh", "sqrt", "tan", "tanh", "trunc", "xor",
    "as.character", "as.Date", "as.double", "as.factor", "as.integer", "as.logical", "as.numeric",
    "addNA", "cbind", "cut", "difftime", "droplevels", "factor", "findInterval", "format", "grepl",
    "gsub", "ifelse", "interaction", "is.finite", "is.na", "months", "nchar", "ordered", "paste",
    "paste0", "quarters", "rowMeans", "rowSums", "scale", "startsWith", "sub", "substr", "tolower",
    "toupper", "trimws", "weekdays"
  ),
  stats = c("plogis", "pnorm", "poly", "qlogis", "qnorm", "relevel")
)

# An environment with only those, and the `functions` that the user vouches for.
sealed_environment <- function(functions) {
  stock <- Map(
    function(names, home) mget(names, asNamespace(home)),
    pure_functions,
    names(pure_functions)
  )
  list2env(c(do.call(c, unname(stock)), functions), parent = emptyenv())
}
