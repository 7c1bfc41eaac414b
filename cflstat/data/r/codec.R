# R's half of the format in codec.py. The R package and rpy2 both load this file.

# A value for Python. Functions, Python's own objects and plain scalars cross as they are.
encode <- function(x) {
  if (is.null(x) || is.function(x) || inherits(x, "python.builtin.object")) {
    x
  } else if (is.data.frame(x)) {
    columns <- unname(Map(encode_column, x, names(x)))
    names <- as.list(as_utf8(names(x), "A name"))
    list(kind = "frame", names = names, columns = columns, rows = nrow(x))
  } else if (is.raw(x)) {
    list(kind = "raw", data = x)
  } else if (is.list(x)) {
    list(kind = "list", names = as.list(names(x)), items = unname(lapply(x, encode)))
  } else if (length(dim(x)) > 1) {
    list(kind = "array", values = encode_column(as.vector(x), "an array"), shape = as.list(dim(x)))
  } else if (length(x) == 1 && !is.object(x) && !is.na(x)) {
    if (is.character(x)) as_utf8(x, "An option") else unname(x)
  } else {
    encode_column(x, "a value")
  }
}

# A vector with its value labels. Messages call it `name`.
encode_column <- function(x, name) {
  node <- encode_values(plain_column(x, name), name)
  if (!is_labelled(x)) {
    return(node)
  }
  labels <- attr(x, "labels")
  labels <- labels[!is.na(labels)]
  listed <- function(one) as.list(if (is.character(one)) as_utf8(one, name) else as.double(one))
  c(node, list(
    codes = listed(labels), labels = listed(names(labels)),
    na_values = listed(attr(x, "na_values")), na_range = listed(attr(x, "na_range"))
  ))
}

# Text crosses as positions among its distinct values, which are sorted in R's locale.
encode_values <- function(x, name) {
  bytes <- function(values) writeBin(values, raw(), endian = "little")
  if (is.factor(x)) {
    levels <- as.list(as_utf8(replace(levels(x), is.na(levels(x)), "<NA>"), name))
    codes <- bytes(as.vector(unclass(x)))
    return(list(kind = "factor", data = codes, levels = levels, ordered = is.ordered(x)))
  }
  if (is.character(x)) {
    x <- as.vector(unclass(x))
    levels <- unique(x[!is.na(x)])
    texts <- as_utf8(levels, name)
    max_sorted_levels <- 10000 # more are ids, whose order is not worth the time
    sorted <- length(levels) <= max_sorted_levels
    kept <- if (sorted) order(texts) else seq_along(levels)
    codes <- bytes(match(x, levels[kept]))
    return(list(kind = "character", data = codes, levels = as.list(texts[kept]), sorted = sorted))
  }
  classes <- c(date = "Date", datetime = "POSIXct", difftime = "difftime", integer64 = "integer64")
  kind <- names(classes)[inherits(x, classes, which = TRUE) > 0]
  if (length(kind)) {
    unit <- c(attr(x, "tzone"), attr(x, "units"))[1]
    return(list(kind = kind, data = bytes(as.double(unclass(x))), unit = unit))
  }
  list(kind = typeof(x), data = bytes(as.vector(unclass(x))))
}

refuse <- function(...) stop(errorCondition(paste0(...), class = "cflstat_error"))

is_labelled <- function(x) inherits(x, c("haven_labelled", "cfl_labelled"))

# Text that declares no encoding has the locale's, and in the C locale is taken to be UTF-8.
as_utf8 <- function(text, name) {
  undeclared <- Encoding(text) %in% c("unknown", "bytes") & !l10n_info()[["Latin-1"]]
  if (!all(validUTF8(text[undeclared | Encoding(text) == "UTF-8"]))) {
    refuse(
      "'", name, "' has text that is not UTF-8. Read its file with the right encoding, or convert ",
      'it, as with iconv(x, "latin1", "UTF-8").'
    )
  }
  if (any(undeclared)) Encoding(text)[undeclared] <- "UTF-8"
  enc2utf8(unname(text))
}

# A column as a vector of one of R's basic classes.
plain_column <- function(x, name) {
  if (inherits(x, "Surv")) {
    refuse(
      "'", name, "' is a censored duration, which cflstat would misread as two plain outcomes. ",
      "Use an outcome that every row has, such as the event by a time that all have reached."
    )
  }
  if (inherits(x, "POSIXlt")) x <- as.POSIXct(x)
  if (is.array(x) && length(x) == nrow(x)) dim(x) <- NULL
  if (!is.null(dim(x)) || !typeof(x) %in% c("double", "integer", "logical", "character")) {
    what <- if (is.null(dim(x))) typeof(x) else "matrix"
    refuse("'", name, "' is a ", what, " column. Give each cell one number or label.")
  }
  x
}

# A value from Python.
decode <- function(node) {
  if (!is.list(node)) {
    return(node)
  }
  named <- function(items) `names<-`(items, as.character(unlist(node[["names"]])))
  switch(node[["kind"]],
    raw = node[["data"]],
    list = {
      items <- lapply(node[["items"]], decode)
      if (!is.null(node[["names"]])) items <- named(items)
      structure(items, class = unlist(node[["class"]]))
    },
    frame = structure(
      named(lapply(node[["columns"]], decode_column)),
      class = "data.frame", row.names = .set_row_names(as.integer(node[["rows"]]))
    ),
    array = array(decode_column(node[["values"]]), unlist(node[["shape"]])),
    decode_column(node)
  )
}

decode_column <- function(node) {
  values <- decode_values(node)
  if (isTRUE(node[["integer64"]]) && requireNamespace("bit64", quietly = TRUE)) {
    return(bit64::as.integer64(values))
  }
  if (is.null(node[["codes"]])) {
    return(values)
  }
  labels <- `names<-`(unlist(node[["codes"]]), unlist(node[["labels"]]))
  structure(values, labels = labels, class = c("cfl_labelled", class(values)))
}

decode_values <- function(node) {
  kind <- node[["kind"]]
  bytes <- node[["data"]]
  if (kind %in% c("integer", "logical", "factor", "character")) {
    values <- readBin(bytes, "integer", length(bytes) / 4, endian = "little")
  } else {
    values <- readBin(bytes, "double", length(bytes) / 8, endian = "little")
    if (anyNA(values)) values[is.na(values)] <- NA_real_ # Python's NaN means missing
  }
  levels <- as.character(unlist(node[["levels"]]))
  switch(kind,
    logical = as.logical(values),
    character = levels[values],
    factor = structure(
      values,
      levels = levels, class = c(if (isTRUE(node[["ordered"]])) "ordered", "factor")
    ),
    date = .Date(values),
    datetime = .POSIXct(values, node[["unit"]]),
    difftime = .difftime(values, node[["unit"]]),
    values
  )
}

# Where a whole table is sent, a column that cannot cross matters only if it is used.
crossing <- function(frame) {
  crosses <- function(x) !inherits(try(plain_column(x, ""), silent = TRUE), "try-error")
  Filter(crosses, as.list(frame))
}

encode_frame <- function(frame) encode(list2DF(crossing(frame), nrow(frame)))
