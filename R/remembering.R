# A variable that only R can evaluate, made ready for new rows.

# Its `code` for new rows, and the `value` that this gave the fitted ones. It is `impersonal`, and
# so may be saved, if all that it took from them is a mean, a spread or common levels.
computed_code <- function(code, value, data, env) {
  fixed <- frozen(code, data, env)
  moments <- function(part) {
    is_moment <- is_call_to(part, c("mean", "sd", "var", "scale", "poly"))
    if (is_moment) frozen(part, data, env) else with_arguments(part, moments)
  }
  reads <- columns_read(code, data)
  impersonal <- identical(fixed, moments(code))
  for (name in Filter(function(one) depends_on_coding(fixed, one, value, data, env), reads)) {
    x <- data[[name]]
    coding <- if (is.factor(x)) list(levels(x), is.ordered(x)) else list(units = units(x))
    recoded <- as.call(c(quote(as_fitted), as.name(name), coding))
    fixed <- do.call(substitute, list(fixed, stats::setNames(list(recoded), name)))
    impersonal <- impersonal && !(is.factor(x) && any(tabulate(x) %in% 1:4))
  }
  rowwise <- is_rowwise(fixed, value, data, env)
  list(code = fixed, reads = reads, value = value, rowwise = rowwise, impersonal = impersonal)
}

# Whether the value hangs on the order of a factor's levels, or on a duration's unit.
depends_on_coding <- function(code, name, value, data, env) {
  x <- data[[name]]
  if (!is.factor(x) || is_labelled(x)) {
    return(inherits(x, "difftime"))
  }
  data[[name]] <- factor(x, c(setdiff("(unused)", levels(x)), rev(levels(x))))
  !gives(code, value, data, env)
}

# A column of new rows, coded as it was in the fit.
as_fitted <- function(x, levels, ordered, units = NULL) {
  if (!is.null(units)) {
    return(`units<-`(x, units))
  }
  unseen <- setdiff(as.character(x), c(levels, NA))
  if (length(unseen)) abort("The fit never saw the level '", unseen[1], "'. Recode it.")
  factor(as.character(x), levels, ordered = ordered)
}

plain_values <- function(x) if (is.factor(x)) as.character(x) else as.vector(unclass(x))

gives <- function(code, value, data, env) {
  again <- tryCatch(suppressWarnings(value_of(code, data, env, "", TRUE)), error = identity)
  !inherits(again, "error") && isTRUE(all.equal(plain_values(again), plain_values(value), 1e-10))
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
# Extreme and incomplete rows are tried alone, since they are what a cap or an imputation changes.
is_rowwise <- function(code, value, data, env) {
  data <- data[columns_read(code, data)]
  ends <- function(x) {
    x <- plain_values(if (is.matrix(x)) x[, 1] else x)
    if (is.atomic(x)) c(order(x)[1], order(x, decreasing = TRUE)[1], which(is.na(x))[1])
  }
  alone <- unique(stats::na.omit(c(ends(value), unlist(lapply(data, ends)))))
  scattered <- rev(unique(round(seq(1, nrow(data), length.out = min(200, nrow(data) / 3)))))
  agrees <- function(rows) {
    own <- if (is.matrix(value)) value[rows, ] else value[rows]
    gives(code, own, data[rows, , drop = FALSE], env)
  }
  length(data) > 0 && all(vapply(c(list(scattered), as.list(alone)), agrees, TRUE))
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
  list2env(c(do.call(c, unname(stock)), as_fitted = as_fitted, functions), parent = emptyenv())
}
