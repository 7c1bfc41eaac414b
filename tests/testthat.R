library(testthat)
library(cflstat)

test_check("cflstat")
