#' Set up and check the Python that cflstat runs on
#'
#' `install_cflstat()` creates the virtual environment `r-cflstat` and installs what the package
#' needs. Run it once, then restart R. `cfl_doctor()` names the interpreter in use and, if it does
#' not work, the fix. `cfl_ready()` asks the same question silently.
#'
#' @param python A Python of version 3.14 or later, built with a shared library. Of several, the
#'   first that is both.
#' @param torch_index The address of a package index that has torch's CPU build. Without one, pip
#'   looks for that build where it usually looks, and otherwise takes the standard one, which on
#'   Linux is several gigabytes.
#' @param dask Also install Dask, for Parquet folders larger than memory.
#' @return `install_cflstat()` gives the new interpreter's path, invisibly. `cfl_ready()` gives
#'   `TRUE` if Python works and `FALSE` if not, and `cfl_doctor()` gives the same invisibly.
#' @seealso \link{cflstat-package} for where to start; [reticulate::install_python()] if you have no
#'   suitable Python.
#' @examples
#' \dontrun{
#' install_cflstat()
#' }
#' cfl_doctor()
#' cfl_ready()
#' @export
install_cflstat <- function(python = Sys.which(c("python3", "python")), torch_index = NULL,
                            dask = FALSE) {
  python <- usable_python(python)
  if (is.null(python)) {
    abort(
      "No Python of version 3.14 or later with a shared library was found. Install one, for ",
      "example with reticulate::install_python(), and pass its path as `python`.",
      class = "cflstat_setup_error"
    )
  }
  # R's library path can hand Python the system's libpython in place of its own, which breaks pip.
  home <- system2(python, c("-c", shQuote("import sys; print(sys.base_prefix)")), stdout = TRUE)
  libraries <- Sys.getenv("LD_LIBRARY_PATH")
  if (nzchar(libraries)) {
    Sys.setenv(LD_LIBRARY_PATH = paste0(home, "/lib:", libraries))
    on.exit(Sys.setenv(LD_LIBRARY_PATH = libraries))
  }
  if (!reticulate::virtualenv_exists(environment_name)) {
    reticulate::virtualenv_create(environment_name, python = unname(python), packages = FALSE)
  }
  own <- reticulate::virtualenv_python(environment_name)
  pip <- function(arguments, output = "") {
    system2(own, c("-m", "pip", "install", shQuote(arguments)), output, output) == 0
  }
  if (is.null(torch_index)) {
    pip("torch==2.16.0+cpu", output = FALSE)
  } else if (!pip(c("--index-url", torch_index, "torch"))) {
    abort("pip found no torch at `torch_index`. Check the address.", class = "cflstat_setup_error")
  }
  if (!pip(c(requirements(), if (dask) requirements("dask")))) {
    abort("pip could not install the packages; its report is above.", class = "cflstat_setup_error")
  }
  message("cflstat is set up. If Python has already started, restart R.")
  invisible(own)
}

usable_python <- function(paths) {
  # reticulate embeds libpython, which some builds leave out although they say that they have it.
  check <- shQuote(paste(
    "import glob, sys, sysconfig;",
    "found = glob.glob(str(sysconfig.get_config_var('LIBDIR')) + '/libpython3.%d*.so*'",
    "% sys.version_info[1]);",
    "sys.exit(sys.version_info < (3, 14) or (sys.platform == 'linux' and not found))"
  ))
  is_usable <- function(path) system2(path, c("-c", check), FALSE, FALSE) == 0
  Find(is_usable, paths[nzchar(paths) & file.exists(paths)])
}

#' @rdname install_cflstat
#' @export
cfl_doctor <- function() {
  problem <- tryCatch(is.null(bridge()), cflstat_setup_error = conditionMessage)
  config <- if (reticulate::py_available()) reticulate::py_config()
  writeLines(c(
    paste("cflstat", utils::packageVersion("cflstat"), "on", R.version.string),
    paste("Python:", if (is.null(config)) "none started" else paste(config$python, config$version)),
    if (is.character(problem)) strwrap(problem) else "Everything works."
  ))
  invisible(!is.character(problem))
}

#' @rdname install_cflstat
#' @export
cfl_ready <- function() tryCatch(!is.null(bridge()), cflstat_setup_error = function(error) FALSE)
