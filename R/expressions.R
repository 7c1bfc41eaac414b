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
    abort("Cannot evaluate ", what, ": ", sub("[.]$", "", first_line(conditionMessage(error))), ".")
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

# With the session's values written in, so that later changes to them do not reach the fit. Those
# that were taken from one of the columns `watched` are marked, since they may be one person's.
with_constants <- function(code, data, env, watched = character()) {
  variables <- variables_in(code)
  if (length(variables) && !any(variables %in% names(data))) {
    value <- tryCatch(eval(code, env), error = function(error) NULL)
    if (length(value) && is.atomic(value) && NROW(value) != nrow(data) && is.null(dim(value))) {
      return(as_constant(unname(value), data[watched]))
    }
  }
  with_arguments(code, function(part) with_constants(part, data, env, watched))
}

as_constant <- function(value, columns) {
  if (inherits(value, "Date")) {
    return(call("as.Date", format(value)))
  }
  exact <- if (is.numeric(value) && !is.object(value)) value[which(signif(value, 3) != value)]
  holds <- function(x) is.numeric(x) && any(exact %in% unclass(x))
  source <- if (length(exact)) Find(function(name) holds(columns[[name]]), names(columns))
  if (is.null(source)) {
    return(value)
  }
  as.call(list(str2lang("cflstat::observed"), as.name(source), value))
}

code_text <- function(code) {
  deparse1(code, control = c("keepNA", "digits17", "niceNames", "showAttributes"))
}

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
  name <- deparse1(code)
  read <- columns_read(code, data)
  if (any(vapply(data[read], is_labelled, TRUE))) {
    requireNamespace("haven", quietly = TRUE)
    code <- with_labels_read(code, data, env, new_rows)
  } else if (is.call(code) && any(vapply(data[read], inherits, TRUE, c("factor", "character")))) {
    in_python(with_constants(code, data, env), data, env, name, new_rows = new_rows)
  }
  labelled <- Filter(function(one) is_labelled(data[[one]]), columns_read(code, data))
  mask <- stats::setNames(named_columns(read, data, what), read)
  mask[labelled] <- lapply(data[labelled], without_missing_codes)
  value <- evaluated(eval(code, c(mask, as_fitted = as_fitted), env), what)
  if (is.call(code) && is.numeric(value) && NROW(value) == nrow(data)) {
    # Python refuses codes that mean no answer, wherever they have become numbers.
    counted <- data[stats::complete.cases(value), labelled, drop = FALSE]
    for (one in labelled) in_python(call("as.numeric", as.name(one)), counted, baseenv(), name)
  }
  value
}

# The code with Python's values in place of each part that reads a labelled column, where it can.
with_labels_read <- function(code, data, env, new_rows) {
  if (!is.call(code) || !any(vapply(data[columns_read(code, data)], is_labelled, TRUE))) {
    return(code)
  }
  found <- in_python(with_constants(code, data, env), data, env, deparse1(code), TRUE, new_rows)
  found %or% with_arguments(code, function(part) with_labels_read(part, data, env, new_rows))
}

without_missing_codes <- function(x) {
  codes <- as.vector(unclass(x))
  range <- attr(x, "na_range") %or% c(Inf, -Inf)
  in_range <- is.numeric(codes) & codes >= range[1] & codes <= range[2]
  codes[which(in_range | codes %in% attr(x, "na_values"))] <- NA
  `attributes<-`(codes, attributes(x))
}
