# This runs at install time. The package carries its Python source, so the versions always match.
local({
  to <- Sys.getenv("R_PACKAGE_DIR")
  if (nzchar(to) && file.exists("cflstat/__init__.py")) {
    dir.create(to <- file.path(to, "python"), showWarnings = FALSE)
    stopifnot(file.copy(c("cflstat", "pyproject.toml"), to, recursive = TRUE))
  }
})

# These live beside their Python halves, because rpy2 loads them from there too.
sys.source("cflstat/data/r/codec.R", environment())
sys.source("cflstat/matching/matchit.R", environment())
