# Time matchit() and its summary on a file of doubles: d, g and ten covariates, column by column.
arguments <- commandArgs(trailingOnly = TRUE)
values <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
data <- setNames(as.data.frame(matrix(values, ncol = 12)), c("d", "g", paste0("x", 0:9)))
formula <- reformulate(paste0("x", 0:9), "d")
exact <- if (arguments[2] == "exact") ~g
run <- function(rows) suppressWarnings(MatchIt::matchit(formula, rows, exact = exact))
invisible(summary(run(data[1:5000, ])))
matching <- system.time(matched <- run(data))[["elapsed"]]
cat(matching, matching + system.time(summary(matched))[["elapsed"]])
