#' Read a data file
#'
#' Reads CSV, TSV, Parquet, Excel, Stata, SPSS, RDS or RData, known by the file's ending, exactly as
#' the command line and Python do. Missing codes become `NA`.
#'
#' @param path The file.
#' @param table The sheet of a workbook or the object of an RData file, if it has several.
#' @param separator Between the fields of a text file. By default it is detected.
#' @param decimal `"."` (the default) or `","`, in a text file. If given, the other may mark
#'   thousands.
#' @param skip Lines above the header of a text file or sheet.
#' @param header_rows The rows of its header, of which the first has the names. By default one, or
#'   those of a Qualtrics export.
#' @param encoding Such as `"latin-1"` or `"utf-16"`. By default UTF-8, or what the file declares.
#' @param missing The values that mean missing, or a named list of those by column. In a text file
#'   or sheet the default is NA, N/A, NaN, NULL, a full stop and their like.
#' @param labels Whether a column whose every value has a value label becomes a factor. It keeps
#'   its codes, for formulas, in the attribute `labels`.
#' @return A data frame with a column for each of the file's variables.
#' @seealso [cfl_dataset()] for example data; [cfl()], which also takes the path of a Parquet folder
#'   that is larger than memory.
#' @examplesIf cfl_ready()
#' write.csv2(cfl_dataset("nsw"), path <- tempfile(fileext = ".csv"), row.names = FALSE)
#' str(cfl_read(path, decimal = ","))
#' @export
cfl_read <- function(path, table = NULL, separator = NULL, decimal = NULL, skip = NULL,
                     encoding = NULL, missing = NULL, labels = TRUE, header_rows = NULL) {
  if (is.atomic(missing) && !is.null(names(missing))) {
    abort("For codes by column, give `missing` as a list, such as list(income = c(-9, 999)).")
  }
  options <- mget(c(
    "table", "separator", "decimal", "skip", "header_rows", "encoding", "missing", "labels"
  ))
  call_python("read", c(list(path = full_path(path)), options))
}

#' Tables and reports for a paper
#'
#' `cfl_table()` lays out a result. A fit gives its effects, or its profile if it has no treatment;
#' a match gives its balance. `cfl_report()` writes one self-contained HTML page, which holds no
#' individual's record, nor any level or group of fewer than five people.
#'
#' @param result Any result of this package, or a data frame.
#' @param format `"markdown"`, `"latex"` (which needs booktabs), `"html"`, `"text"` or `"word"`. By
#'   default that of the file's ending, or else Markdown.
#' @param path The file to write.
#' @param x A fit or a match.
#' @param refits For a fit, adds stability from this many refits.
#' @param outcome,adjust For a match, as in [cfl_effect()].
#' @return `cfl_table()` without a `path` gives the table as one string, for [cat()]. Otherwise the
#'   file is written, and its path is returned invisibly.
#' @seealso [tidy.cfl_fit()] for results as data frames; [plot.cfl_result()] for figures;
#'   [cfl_save()] to keep the fit itself.
#' @examplesIf cfl_ready()
#' fit <- cfl(re78 ~ age + educ + re75, cfl_dataset("nsw"), treatment = treat)
#' cat(cfl_table(cfl_contrasts(fit), "latex"))
#' cfl_report(fit, tempfile(fileext = ".html"))
#' @export
cfl_table <- function(result, format = NULL, path = NULL) {
  options <- list(format = format, path = full_path(path))
  text <- if (inherits(result, c("cfl_fit", "cfl_match"))) {
    call_python("table", c(list(result = whole_reference(result)), options))
  } else if (inherits(result, "cfl_result")) {
    call_python("write_sheets", c(list(sheets = result$sheets), options))
  } else {
    call_python("table", c(list(result = plain_table(result)), options))
  }
  if (is.null(path)) text else invisible(path)
}

#' @rdname cfl_table
#' @export
cfl_report <- function(x, path, refits = 0, outcome = NULL, adjust = FALSE) {
  options <- list(path = full_path(path))
  if (inherits(expect_class(x, c("cfl_fit", "cfl_match")), "cfl_fit")) {
    if (!missing(outcome) || !missing(adjust)) abort("`outcome` and `adjust` are for a match.")
    ask(x, "report", c(options, list(refits = refits)))
  } else {
    if (!missing(refits)) abort("`refits` is for a fit.")
    columns <- as_written("outcome", "adjust")
    ask_with_columns(x, "report", columns, options, x$data)
  }
  invisible(path)
}
