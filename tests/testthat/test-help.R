# The installed help pages, by name.
help_pages <- function() {
  has_help <- nzchar(system.file("help", "cflstat.rdb", package = "cflstat"))
  skip_if_not(has_help, "The package was installed without its help")
  pages <- tools::Rd_db("cflstat")
  pages <- stats::setNames(pages, vapply(pages, section_text, "", "\\name"))
  pages[names(pages) != "reexports"] # the generics package documents those
}

rd_tags <- function(rd) vapply(rd, function(part) attr(part, "Rd_tag") %or% "", "")

section_text <- function(page, tag) trimws(paste(unlist(page[rd_tags(page) == tag]), collapse = ""))

aliases <- function(page) unlist(page[rd_tags(page) == "\\alias"])

# The text of every `tag`, at any depth.
marked <- function(rd, tag) {
  if (identical(attr(rd, "Rd_tag"), tag)) {
    return(paste(unlist(rd), collapse = ""))
  }
  if (is.list(rd)) unlist(lapply(rd, marked, tag))
}

lacking <- function(pages, has) names(Filter(Negate(has), pages))

own_exports <- function() setdiff(getNamespaceExports("cflstat"), c("augment", "glance", "tidy"))

# Any other page describes a method, so a new page needs references unless it is listed here.
pages_without_method <- c(
  "cfl_read", "cfl_save", "cfl_table", "install_cflstat", "plot.cfl_result", "tidy.cfl_fit"
)

test_that("every exported function has a page with a value, an example and see-also links", {
  pages <- help_pages()
  pages[["cflstat-package"]] <- NULL
  expect_identical(setdiff(own_exports(), unlist(lapply(pages, aliases))), character())
  has_value <- function(page) nzchar(section_text(page, "\\value"))
  has_example <- function(page) grepl("cfl", section_text(page, "\\examples"))
  has_links <- function(page) length(marked(page[rd_tags(page) == "\\seealso"], "\\link")) > 0
  expect_identical(lacking(pages, has_value), character())
  expect_identical(lacking(pages, has_example), character())
  expect_identical(lacking(pages, has_links), character())
})

test_that("every exported function is called in its page's example", {
  pages <- help_pages()
  not_called <- lapply(pages, function(page) {
    example <- section_text(page, "\\examples")
    is_called <- function(name) grepl(paste0(name, "("), example, fixed = TRUE)
    Filter(Negate(is_called), intersect(aliases(page), own_exports()))
  })
  expect_identical(as.character(unlist(not_called)), character())
})

test_that("pages on methods give references, and those that estimate give a formula", {
  pages <- help_pages()
  pages <- pages[setdiff(names(pages), pages_without_method)]
  cites <- function(page) grepl("\\([0-9]{4}\\)\\.", section_text(page, "\\references"))
  expect_identical(lacking(pages, cites), character())
  has_formula <- function(page) length(c(marked(page, "\\deqn"), marked(page, "\\eqn"))) > 0
  in_words <- c("cflstat-package", "cfl_dataset", "cfl_discover", "cfl_profile")
  expect_identical(setdiff(lacking(pages, has_formula), in_words), character())
})

test_that("the overview links to every exported function and every page", {
  pages <- help_pages()
  overview <- pages[["cflstat-package"]]
  expect_true("cflstat" %in% aliases(overview))
  linked <- sub("()", "", marked(overview, "\\link"), fixed = TRUE)
  wanted <- setdiff(c(own_exports(), names(pages)), "cflstat-package")
  expect_identical(setdiff(wanted, linked), character())
})
