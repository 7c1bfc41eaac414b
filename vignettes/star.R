# A clustered evaluation with three arms: class size in Tennessee's STAR experiment.
# Takes the folder that holds star.rds, which is the data set STAR of the R package AER.
library(cflstat)

star <- cfl_read(file.path(commandArgs(trailingOnly = TRUE)[1], "star.rds"))

# Pupils were assigned within schools, and those of one school are not independent.
fit <- cfl(
  I(readk + mathk) ~ gender + ethnicity + birth + lunchk + schoolk, star,
  treatment = stark, reference = "regular", propensity = "design",
  strata = schoolidk, cluster = schoolidk
)
print(fit)
print(cfl_contrasts(fit))

# Groups that were fixed in advance need no learning.
print(cfl_interaction_test(
  I(readk + mathk) ~ 1, star,
  treatment = stark, groups = lunchk, absorb = schoolidk
))

figure <- ggplot2::autoplot(fit)
size <- attr(figure, "inches")
ggplot2::ggsave("star-effects.png", figure, width = size[1], height = size[2], dpi = 150)
cfl_table(fit, path = "star-effects.tex")
cfl_report(fit, "star.html")
