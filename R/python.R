session <- new.env()
environment_name <- "r-cflstat"

abort <- function(..., class = NULL) {
  stop(errorCondition(paste0(...), class = c(class, "cflstat_error")))
}

# Python starts on first use, never on load.
bridge <- function() {
  if (is.null(session$bridge)) {
    problem <- tryCatch(start_python(), error = conditionMessage)
    if (!is.null(problem)) {
      abort(
        "cflstat cannot use Python (", first_line(problem), "). ", setup_advice(),
        " cfl_doctor() shows the interpreter in use.",
        class = "cflstat_setup_error"
      )
    }
  }
  session$bridge
}

setup_advice <- function() {
  chosen <- Filter(nzchar, Sys.getenv(c("RETICULATE_PYTHON", "RETICULATE_PYTHON_ENV")))
  if (length(chosen)) {
    paste(names(chosen)[1], "chooses that Python: unset it, run install_cflstat() and restart R.")
  } else if (isTRUE(session$started_elsewhere) && reticulate::virtualenv_exists(environment_name)) {
    "Another Python had started already. Restart R, and call cflstat before other Python code."
  } else {
    "Run install_cflstat() and restart R."
  }
}

start_python <- function() {
  chosen <- Sys.getenv("RETICULATE_PYTHON")
  if (nzchar(chosen) && !file.exists(chosen)) {
    return(paste("RETICULATE_PYTHON names", chosen, "which does not exist"))
  }
  session$started_elsewhere <- session$started_elsewhere %or% reticulate::py_available()
  if (!nzchar(chosen) && !reticulate::py_available()) {
    # Unless it is required, reticulate prefers a project's .venv, which lacks our packages.
    is_free <- !nzchar(Sys.getenv("RETICULATE_PYTHON_ENV"))
    if (is_free && reticulate::virtualenv_exists(environment_name)) {
      reticulate::use_virtualenv(environment_name, required = TRUE)
    }
    # Newer reticulate would otherwise download a Python of its own.
    if (!nzchar(Sys.getenv("RETICULATE_USE_MANAGED_VENV"))) {
      Sys.setenv(RETICULATE_USE_MANAGED_VENV = "no")
      on.exit(Sys.unsetenv("RETICULATE_USE_MANAGED_VENV"))
    }
  }
  path <- reticulate::import("sys", convert = FALSE)$path
  path$insert(0L, system.file("python", package = "cflstat"))
  find <- reticulate::import("importlib.util")$find_spec
  modules <- sub("[<>=].*", "", requirements())
  renamed <- c(`scikit-learn` = "sklearn", `python-docx` = "docx")
  modules <- ifelse(modules %in% names(renamed), renamed[modules], chartr("-", "_", modules))
  absent <- modules[vapply(modules, function(name) is.null(find(name)), TRUE)]
  if (length(absent)) {
    return(paste(reticulate::py_config()$python, "lacks", paste(absent, collapse = ", ")))
  }
  session$bridge <- reticulate::import("cflstat.bridge.entry", convert = FALSE)
  NULL
}

requirements <- function(list = "dependencies") {
  lines <- readLines(system.file("python", "pyproject.toml", package = "cflstat"))
  lines <- lines[-seq_len(match(paste(list, "= ["), lines))]
  gsub('[", ]', "", lines[seq_len(match("]", lines) - 1)])
}

first_line <- function(text) strsplit(trimws(text), "\n", fixed = TRUE)[[1]][1]

# Call a function of the Python package or, given `subject`, a method of that fit or match.
call_python <- function(name, options = list(), subject = NULL, columns = NULL, about = NULL) {
  options <- lapply(options, function(value) if (is.factor(value)) as.character(value) else value)
  for (option in names(options)) {
    if (is.atomic(options[[option]]) && anyNA(options[[option]])) {
      abort("`", option, "` is NA. Give it a value, or leave it out.")
    }
  }
  request <- encode(list(
    name = name,
    options = Filter(Negate(is.null), options),
    subject = if (!is.null(subject)) reference_to(subject),
    frame = if (length(columns)) as_frame(columns),
    about = about
  ))
  answer <- reticulate::py_to_r(bridge()$call(reticulate::r_to_py(request, convert = TRUE)))
  reply <- decode(answer[[1]])
  for (text in reply$warnings) warning(warningCondition(text, class = "cflstat_warning"))
  if (!is.null(reply$error)) {
    abort(reply$error, class = if (isTRUE(reply$internal)) "cflstat_internal_error")
  }
  if (!is.null(reply$token)) reply$value[c("token", "held")] <- list(reply$token, answer[[2]])
  reply$value
}

as_frame <- function(columns) {
  first <- match(names(columns), names(columns))
  for (at in which(first != seq_along(columns))) {
    if (!identical(columns[[at]], columns[[first[at]]])) {
      abort("Two different variables are both called '", names(columns)[at], "'. Rename one.")
    }
  }
  columns <- columns[unique(first)]
  structure(columns, class = "data.frame", row.names = .set_row_names(NROW(columns[[1]])))
}

# Python's own object for a fit with the user's learner, unless it has been through a file.
held_by <- function(x) {
  held <- x[["held"]]
  if (!is.null(held) && !reticulate::py_is_null_xptr(held)) held
}

# A fit or match as an option's value, which Python rebuilds.
whole_reference <- function(x) {
  list(token = "", kind = class(x)[1], state = x$state, held = held_by(x))
}

# Python keeps the latest objects; any other is rebuilt from the bytes that its R form holds.
reference_to <- function(x) {
  token <- if (is.null(x$token)) "untracked" else x$token
  live <- !is.null(x$token) && reticulate::py_to_r(bridge()$is_live(token))
  held <- held_by(x)
  list(token = token, kind = class(x)[1], state = if (!live && is.null(held)) x$state, held = held)
}

# Generics hand on any argument, so a method must refuse those that it does not know.
refuse_others <- function(...) {
  if (...length()) {
    name <- c(...names(), "")[1]
    abort("This method has no argument ", if (nzchar(name)) quoted_name(name) else "there", ".")
  }
}

# A path as R means it, whatever Python's working folder is.
full_path <- function(path) {
  if (is.character(path) && !anyNA(path)) {
    file.path(normalizePath(dirname(path), mustWork = FALSE), basename(path))
  } else {
    path
  }
}

expect_class <- function(x, classes) {
  if (!inherits(x, classes)) {
    makers <- c(cfl_fit = "cfl()", cfl_match = "cfl_match()")[classes]
    abort("This needs a result of ", paste(makers, collapse = " or "), ", not a ", class(x)[1], ".")
  }
  x
}
