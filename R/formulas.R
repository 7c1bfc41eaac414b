# A model formula as Python takes it, and its columns for new rows.

# The text of a right-hand side, with each variable as `name_of` gives it.
with_variables_named <- function(code, name_of) {
  again <- function(part) with_variables_named(part, name_of)
  later <- list()
  # Recursion on a long sum would nest too deeply.
  while (is_call_to(code, c("+", "-")) && length(code) == 3) {
    later <- c(list(code), later)
    code <- code[[2]]
  }
  first <- if (is_call_to(code, "(")) {
    paste0("(", again(code[[2]]), ")")
  } else if (is_call_to(code, term_operators)) {
    operands <- vapply(as.list(code)[-1], again, "")
    paste(c(if (length(operands) == 1) "", operands), collapse = paste0(" ", code[[1]], " "))
  } else if (is.language(code) && !identical(code, quote(.))) {
    name_of(code)
  } else {
    deparse1(code, control = NULL)
  }
  paste(c(first, vapply(later, function(sum) paste(sum[[1]], again(sum[[3]])), "")), collapse = " ")
}

variable_name <- function(code) sent_name(if (is.name(code)) as.character(code) else deparse1(code))

# The `columns` to send, the formula as `text` in their names, what to say `about` them, and the
# `recipe` for new rows. A treatment on the left is `evaluated_here`, as other design columns are.
model_columns <- function(formula, data, reserved, env, evaluated_here = FALSE) {
  formula <- evaluated(stats::as.formula(formula, env), "the formula")
  if (length(formula) != 3 || is_call_to(formula[[3]], "|")) {
    abort(
      "The formula must look like outcome ~ age + education. Give fixed effects and instruments ",
      "in `absorb` and `instrument`."
    )
  }
  left <- if (is_call_to(formula[[2]], "cbind")) as.list(formula[[2]])[-1] else list(formula[[2]])
  given <- sent_name(names(left) %or% character(length(left)))
  names(left) <- ifelse(nzchar(given), given, vapply(left, variable_name, ""))
  right <- model_terms(formula, data, reserved)
  env <- environment(formula)
  read <- function(codes, ...) {
    Map(model_variable, codes, names(codes), MoreArgs = list(data, env, ...))
  }
  outcomes <- read(left, !evaluated_here)
  covariates <- read(right$variables)
  variables <- c(outcomes, covariates)
  field <- function(name) Filter(Negate(is.null), lapply(variables, `[[`, name))
  sums <- vapply(covariates, function(one) paste0("(", paste(one$texts, collapse = " + "), ")"), "")
  terms <- vapply(right$terms, function(term) paste(sums[term], collapse = ":"), "")
  responses <- unlist(lapply(outcomes, `[[`, "texts"))
  reads <- function(codes) unique(unlist(lapply(codes, columns_read, data)))
  list(
    columns = do.call(c, unname(field("columns"))),
    text = paste0(
      if (length(responses) > 1) paste0("cbind(", toString(responses), ")") else responses,
      " ~ ",
      paste(c(if (right$intercept) "1" else "0", terms), collapse = " + ")
    ),
    about = list(
      formula = deparse1(formula),
      definitions = field("definition"),
      r_code = field("r_code")
    ),
    recipe = list(
      computed = field("computed"),
      outcomes = reads(left),
      covariates = reads(right$variables),
      env = env
    )
  )
}

# The `terms` of the right-hand side, by name, and the code of their `variables`.
model_terms <- function(formula, data, reserved) {
  named <- list()
  text <- with_variables_named(formula[[3]], function(code) {
    named[[variable_name(code)]] <<- code
    quoted_name(variable_name(code))
  })
  others <- setdiff(names(data), c(reserved, all.vars(formula[[2]])))
  found <- call_python("model_terms", list(right = text, others = as.list(sent_name(others))))
  used <- unique(unlist(found$terms))
  removed <- unlist(lapply(named[setdiff(names(named), used)], all.vars))
  named_columns(as.character(removed), data, "A variable") # a misspelt one would stay in
  others <- others[nzchar(others)]
  columns <- stats::setNames(lapply(others, as.name), sent_name(others))
  c(found, list(variables = c(named, columns)[used]))
}

# One variable: its `columns` and `texts`, and Python's `definition` or R's `computed` code.
model_variable <- function(code, name, data, env, portable = TRUE) {
  if (is.name(code) && as.character(code) %in% names(data)) {
    column <- named_columns(as.character(code), data, "A variable")
    alias <- if (name != names(column)) quoted_name(names(column))
    return(list(columns = column, texts = quoted_name(name), definition = alias))
  }
  if (is_call_to(code, "offset")) {
    abort("Subtract the offset() from the outcome instead.")
  }
  plain <- with_constants(code, data, env)
  marked <- with_constants(code, data, env, columns_read(code, data))
  if (portable && !is.null(in_python(marked, data, env, name))) {
    columns <- named_columns(columns_read(plain, data), data, "A variable")
    return(list(columns = columns, texts = quoted_name(name), definition = code_text(marked)))
  }
  value <- value_of(code, data, env, "the formula")
  if (NROW(value) != nrow(data)) {
    abort(name, " does not give one value for each row.")
  }
  columns <- variable_parts(value, name)
  computed <- computed_code(plain, value, data, env)
  can_be_saved <- computed$rowwise && computed$impersonal && identical(plain, marked)
  list(
    columns = columns,
    texts = quoted_name(names(columns)),
    computed = computed,
    r_code = if (can_be_saved) code_text(computed$code)
  )
}

# A variable's named columns: one, or several as from poly().
variable_parts <- function(values, name) {
  if (NCOL(values) == 1 || inherits(values, "Surv")) {
    return(stats::setNames(list(plain_column(values, name)), name))
  }
  parts <- lapply(seq_len(ncol(values)), function(at) values[, at])
  stats::setNames(parts, paste0(name, seq_along(parts)))
}

# How a fit made its columns. One from a file has only code as text, and one of format 1 has terms.
recipe_of <- function(fit) {
  if (!is.null(fit$recipe)) {
    return(fit$recipe)
  }
  if (!is.null(fit$terms)) {
    return(recipe_from_terms(fit$terms, plain_table(fit$data)))
  }
  named <- Filter(is_arithmetic, unique(c(fit$sources, fit$outcome_sources)))
  computed <- lapply(c(fit$r_code, stats::setNames(as.list(named), named)), function(text) {
    code <- evaluated(str2lang(text), "the fit's formula")
    list(code = code, reads = all.vars(code), rowwise = TRUE)
  })
  list(
    computed = computed,
    outcomes = fit$outcome_sources,
    covariates = fit$sources,
    env = sealed_environment(fit$functions),
    sealed = TRUE
  )
}

# A file of format 1 has only a term's name. That is its code too, if it is plain arithmetic.
is_arithmetic <- function(name) {
  functions <- called_functions(tryCatch(str2lang(name), error = function(error) NULL))
  plain <- c("I", "abs", "asinh", "exp", "log", "log10", "log1p", "log2", "sqrt")
  any(functions %in% plain) && all(functions %in% c(plain, "(", "+", "-", "*", "/", "^", "<", ">"))
}

recipe_from_terms <- function(terms, data) {
  codes <- as.list(attr(terms, "variables"))[-1]
  env <- environment(terms)
  calls <- Filter(is.call, stats::setNames(codes, vapply(codes, variable_name, "")))
  computed <- lapply(calls, function(code) {
    computed_code(code, value_of(code, data, env, "the formula", TRUE), data, env)
  })
  reads <- function(codes) intersect(unlist(lapply(codes, all.vars)), names(data))
  list(computed = computed, outcomes = reads(codes[1]), covariates = reads(codes[-1]), env = env)
}

# The covariates of new rows, and perhaps their outcomes, as the fit's own were sent.
predictor_columns <- function(fit, data, outcomes = FALSE) {
  recipe <- recipe_of(fit)
  needed <- unique(c(fit$sources, if (outcomes) fit$outcome_sources))
  made <- list()
  for (name in names(recipe$computed)) {
    own <- needed[startsWith(needed, name) & grepl("^[0-9]*$", substring(needed, nchar(name) + 1))]
    if (!all(own %in% names(data))) {
      made <- c(made, variable_parts(recomputed(name, recipe, data, fit), name))
    }
  }
  lacking <- setdiff(needed, c(names(made), sent_name(names(data))))
  unsaved <- grep("(", lacking, fixed = TRUE, value = TRUE)
  if (isTRUE(recipe$sealed) && length(unsaved)) {
    abort(
      "The new rows need a column '", unsaved[1], "'. If that is an expression, a file cannot ",
      "hold what it took from the fitted rows: compute it yourself, or keep the fit with saveRDS()."
    )
  }
  c(made, named_columns(setdiff(needed, names(made)), data, "A variable"))
}

recomputed <- function(name, recipe, data, fit) {
  computed <- recipe$computed[[name]]
  given <- named_columns(computed$reads, data, "A variable")
  is_fitted <- is.data.frame(fit$data) &&
    nrow(data) == nrow(fit$data) &&
    identical(given, named_columns(computed$reads, fit$data, "A variable"))
  if (!computed$rowwise && !(is_fitted && length(given))) {
    abort(
      "'", name, "' depends on other rows, or on values outside the data, so new rows cannot be ",
      "given it as the fitted ones were. Give them a column of that name."
    )
  }
  unknown <- setdiff(called_functions(computed$code), names(recipe$env))
  if (isTRUE(recipe$sealed) && length(unknown)) {
    abort(
      "A fit from a file runs no function that you have not vouched for, and '", name, "' calls ",
      unknown[1], "(). Pass it to cfl_load() in `functions`."
    )
  }
  is_checked <- computed$rowwise && !is.null(computed$value) && is.data.frame(fit$data)
  if (is_checked && !gives(computed$code, computed$value, plain_table(fit$data), recipe$env)) {
    abort(
      "'", name, "' no longer gives what it gave for the fit: a function in it, or a value that ",
      "the function reads, has changed or is gone. Restore that, or refit."
    )
  }
  value_of(computed$code, data, recipe$env, "the formula", new_rows = TRUE)
}

outcome_names <- function(fit) recipe_of(fit)$outcomes

covariate_names <- function(fit) recipe_of(fit)$covariates
