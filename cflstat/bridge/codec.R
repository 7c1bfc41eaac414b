# R's half of the format in codec.py. The R package and rpy2 both load this file.

encode <- function(x) {
  if (is.null(x) || is.function(x) || inherits(x, "python.builtin.object")) {
    x
  } else if (is.data.frame(x)) {
    columns <- unname(Map(encode_column, x, names(x)))
    list(kind = "frame", names = as.list(enc2utf8(names(x))), columns = columns, rows = nrow(x))
  } else if (is.raw(x)) {
    list(kind = "raw", data = x)
  } else if (is.list(x)) {
    list(kind = "list", names = as.list(names(x)), items = unname(lapply(x, encode)))
  } else if (length(dim(x)) > 1) {
    list(kind = "array", values = encode_column(as.vector(x), "an array"), shape = as.list(dim(x)))
  } else if (length(x) == 1 && !is.object(x) && !is.na(x)) {
    if (is.character(x)) enc2utf8(unname(x)) else unname(x)
  } else {
    encode_column(x, "a value")
  }
}

encode_column <- function(x, name) {
  bytes <- function(values) writeBin(values, raw(), endian = "little")
  x <- plain_column(x, name)
  if (is.factor(x) || is.character(x)) {
    levels <- if (is.factor(x)) levels(x) else unique(x)
    levels <- levels[!is.na(levels)]
    codes <- if (is.factor(x)) match(levels(x), levels)[unclass(x)] else match(x, levels)
    kind <- if (is.factor(x)) "factor" else "character"
    levels <- as.list(enc2utf8(levels))
    return(list(kind = kind, data = bytes(codes), levels = levels, ordered = is.ordered(x)))
  }
  times <- c(date = "Date", datetime = "POSIXct", difftime = "difftime")
  time <- names(times)[inherits(x, times, which = TRUE) > 0]
  if (length(time)) {
    unit <- c(attr(x, "tzone"), attr(x, "units"))[1]
    return(list(kind = time, data = bytes(as.double(unclass(x))), unit = unit))
  }
  list(kind = typeof(x), data = bytes(if (is.double(x)) as.double(x) else as.integer(x)))
}

# A column as a vector of one of R's basic classes.
plain_column <- function(x, name) {
  if (inherits(x, "POSIXlt")) x <- as.POSIXct(x)
  if (inherits(x, "integer64")) x <- as.double(x)
  if (is.matrix(x) && ncol(x) == 1) x <- x[, 1]
  if (!is.null(dim(x)) || !typeof(x) %in% c("double", "integer", "logical", "character")) {
    what <- if (is.null(dim(x))) typeof(x) else "matrix"
    message <- sprintf("'%s' is a %s column. Give each cell one number or label.", name, what)
    stop(errorCondition(message, class = "cflstat_error"))
  }
  if (inherits(x, "haven_labelled")) unlabel(x) else x
}

# Missing codes become NA. The rest is a factor if every value has a label, else plain values.
unlabel <- function(x) {
  labels <- attr(x, "labels")
  range <- attr(x, "na_range")
  values <- as.vector(unclass(x))
  values[values %in% attr(x, "na_values")] <- NA
  if (length(range)) values[which(values >= range[1] & values <= range[2])] <- NA
  labels <- sort(labels[labels %in% values & !is.na(labels)])
  if (length(labels) && all(is.na(values) | values %in% labels)) {
    factor(values, labels, names(labels))
  } else {
    values
  }
}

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
  kind <- node[["kind"]]
  whole <- kind %in% c("integer", "logical", "factor", "character")
  size <- length(node[["data"]]) / if (whole) 4 else 8
  values <- readBin(node[["data"]], if (whole) "integer" else "double", size, endian = "little")
  if (!whole && anyNA(values)) values[is.na(values)] <- NA_real_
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
