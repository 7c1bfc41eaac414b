#' Treatment effects in macrostates
#'
#' `cfl_effects()` gives the effect in each macrostate, or in groups of your own, `cfl_ate()` the
#' overall effect to which they average, and `cfl_contrasts()` every pairwise difference.
#' `cfl_scores()` gives the doubly robust scores. An estimate that the data cannot support is `NA`,
#' and the column `withheld` says why.
#'
#' @details
#' Row \eqn{i} has outcome \eqn{Y_i}, treatment \eqn{D_i} and sampling weight \eqn{w_i}. Its
#' propensity score is \eqn{e_i}, and its predicted outcomes in the two arms are \eqn{m_{1i}}{m1_i}
#' and \eqn{m_{0i}}{m0_i}, all cross-fitted (Chernozhukov et al. 2018). Its doubly robust score
#' (Robins, Rotnitzky and Zhao 1994) is
#' \deqn{\psi_i = m_{1i} - m_{0i} + \frac{D_i (Y_i - m_{1i})}{e_i}
#'   - \frac{(1 - D_i)(Y_i - m_{0i})}{1 - e_i}.}{
#'   psi_i = m1_i - m0_i + D_i (Y_i - m1_i) / e_i - (1 - D_i) (Y_i - m0_i) / (1 - e_i).}
#' Over all rows, or in a group that was fixed in advance, the estimates are
#' \deqn{\hat\tau_{ATE} = \frac{\sum w_i \psi_i}{\sum w_i},}{ATE = sum w_i psi_i / sum w_i,}
#' \deqn{\hat\tau_{ATT} = \frac{\sum w_i (D_i - (1 - D_i) e_i / (1 - e_i)) (Y_i - m_{0i})}
#'   {\sum w_i D_i},}{ATT = sum w_i (D_i - (1 - D_i) e_i / (1 - e_i)) (Y_i - m0_i) / sum w_i D_i,}
#' and, with \eqn{m_i = e_i m_{1i} + (1 - e_i) m_{0i}}{m_i = e_i m1_i + (1 - e_i) m0_i},
#' \deqn{\hat\tau_{overlap} = \frac{\sum w_i (D_i - e_i)(Y_i - m_i)}{\sum w_i (D_i - e_i)^2}.}{
#'   overlap = sum w_i (D_i - e_i) (Y_i - m_i) / sum w_i (D_i - e_i)^2.}
#' The last is the estimator of Robinson (1988), and weights effects by \eqn{e_i (1 - e_i)} (Li,
#' Morgan and Zaslavsky 2018). With an instrument, the estimate is its effect on the outcome divided
#' by its effect on the treatment. With `absorb`, it is a fixed-effects coefficient. Within pairs
#' and other small strata, the stratum's level is differenced away.
#'
#' @section Groups that were learned:
#' Macrostates were learned from the outcomes, so plain means within them would be biased. Each row
#' therefore also gets an out-of-fold label: the macrostate of its prediction by models that never
#' saw it. A macrostate's effect is
#'
#' * the mean score under the out-of-fold labels,
#' * plus the mean predicted effect under the final labels,
#' * less the mean predicted effect under the out-of-fold labels.
#'
#' One constant, common to all macrostates, then makes the effects average to the overall effect.
#' With `target = "effect"` the last two terms are left out, and the variance gains the square of
#' half the gap between the in-sample and out-of-fold estimates. This construction is the package's
#' own, and is checked by simulation.
#'
#' @section Standard errors:
#' They are from the jackknife over independent units: rows, clusters or small strata. With `absorb`
#' they are CR2 (Bell and McCaffrey 2002), or CR1 if very many absorbed levels span clusters.
#' Intervals use the t distribution, with degrees of freedom after Satterthwaite (1946).
#'
#' @param fit A result of [cfl()].
#' @param outcome Further outcomes, such as `c(re78, re78 > 0)`.
#' @param scale `"difference"`, `"ratio"` to the control mean, or `"relative"` (the ratio less 1).
#' @param adjust The adjustment for multiple tests: `"none"`, `"holm"` (Holm 1979), or `"max-t"`,
#'   which uses the estimates' correlation.
#' @param level The intervals' confidence level.
#' @param data The data that was fitted.
#' @param by Your own groups in place of the macrostates, fixed before outcomes were seen: columns
#'   or expressions, which are crossed.
#' @param estimand `"ATE"`, `"ATT"` or `"overlap"`. By default the fit's own: the ATE in an
#'   experiment, overlap weights with an estimated propensity score, and that of a match.
#' @param method `"doubly robust"`, or `"macrostates"` to regress on their dummies in place of the
#'   covariates.
#' @param vcov For `method = "macrostates"`, as in [cfl_interaction_test()].
#' @return `cfl_scores()` gives a matrix of rows by contrasts, whose weighted column means are the
#'   ATEs, or after a match the match's estimand.
#'   The others give a `cfl_estimates`, with [tidy()], [coef()], [vcov()], [confint()] and
#'   [plot()] methods. Its table has a row for each `term`, with `estimate`, `std.error`,
#'   `statistic`, `df`, `p.value`, `conf.low`, `conf.high` and `withheld`. `cfl_effects()` adds each
#'   group's rows `n`, its `share` of the estimand's population, and its `control_mean`.
#' @references
#' Bell, R. M. and McCaffrey, D. F. (2002). Bias reduction in standard errors for linear regression
#' with multi-stage samples. *Survey Methodology* 28, 169-181.
#'
#' Chernozhukov, V., Chetverikov, D., Demirer, M., Duflo, E., Hansen, C., Newey, W. and Robins, J.
#' (2018). Double/debiased machine learning for treatment and structural parameters. *The
#' Econometrics Journal* 21, C1-C68.
#'
#' Holm, S. (1979). A simple sequentially rejective multiple test procedure. *Scandinavian Journal
#' of Statistics* 6, 65-70.
#'
#' Li, F., Morgan, K. L. and Zaslavsky, A. M. (2018). Balancing covariates via propensity score
#' weighting. *Journal of the American Statistical Association* 113, 390-400.
#'
#' Robins, J. M., Rotnitzky, A. and Zhao, L. P. (1994). Estimation of regression coefficients when
#' some regressors are not always observed. *Journal of the American Statistical Association* 89,
#' 846-866.
#'
#' Robinson, P. M. (1988). Root-N-consistent semiparametric regression. *Econometrica* 56, 931-954.
#'
#' Satterthwaite, F. E. (1946). An approximate distribution of estimates of variance components.
#' *Biometrics Bulletin* 2, 110-114.
#' @seealso [cfl_heterogeneity()] and [cfl_interaction_test()] for tests; [cfl_bootstrap()],
#'   [cfl_quantile_effects()] and [cfl_projection()] for further estimates; [cfl_diagnostics()] and
#'   [cfl_sensitivity()] for the assumptions. After matching, see [cfl_effect()].
#' @examplesIf cfl_ready()
#' nsw <- cfl_dataset("nsw")
#' fit <- cfl(re78 ~ age + educ + re75, nsw, treatment = treat, propensity = "design", k = 2)
#' cfl_effects(fit)
#' cfl_effects(fit, outcome = re78 > 0, scale = "ratio")
#' cfl_effects(fit, by = age > 25, estimand = "ATT")
#' cfl_contrasts(fit)
#' c(coef(cfl_ate(fit)), mean_score = mean(cfl_scores(fit)))
#' @export
cfl_effects <- function(fit, outcome = NULL, scale = "difference", adjust = "none", level = 0.95,
                        data = fit$data, by = NULL, estimand = NULL) {
  options <- mget(c("estimand", "scale", "adjust", "level"))
  columns <- as_written("outcome", "by")
  refuse_posttreatment(expect_class(fit, "cfl_fit"), columns$by, data, columns$outcome)
  other <- columns$outcome$code
  refuse_final_labels(columns$by, if (is.null(other)) outcome_names(fit) else all.vars(other), data)
  plain <- nargs() == 1
  stored_or(fit, "effects", plain, ask_with_columns(fit, "effects", columns, options, data))
}

#' @rdname cfl_effects
#' @export
cfl_ate <- function(fit, estimand = NULL, method = "doubly robust", outcome = NULL, vcov = NULL,
                    level = 0.95, data = fit$data) {
  options <- mget(c("estimand", "method", "vcov", "level"))
  columns <- as_written("outcome")
  stored_or(fit, "ate", nargs() == 1, ask_with_columns(fit, "ate", columns, options, data))
}

#' @rdname cfl_effects
#' @export
cfl_contrasts <- function(fit, adjust = "holm", level = 0.95) {
  ask(fit, "contrasts", mget(c("adjust", "level")))
}

#' Does the treatment effect vary at all?
#'
#' Tests whether the effect varies with the covariates, by an exp-LM score test with a wild
#' bootstrap. The test does not depend on the macrostates or on `k`.
#'
#' @details
#' A basis of slopes, steps and two-way corners in the covariates is built without the outcome. Each
#' term \eqn{b} gets the score statistic for its interaction with treatment,
#' \deqn{z_b = \sum_i (b_i - \bar b)(D_i - e_i) r_i / se_b,}{
#'   z_b = sum_i (b_i - mean b) (D_i - e_i) r_i / se_b,}
#' where \eqn{D_i} is the treatment, \eqn{e_i} the propensity score, \eqn{r_i} the outcome's
#' residual under a constant effect, and \eqn{se_b} the sum's standard error. The test statistic is
#' the average exponential of Andrews and Ploberger (1994),
#' \deqn{\log \sum_b \pi_b (1 + c)^{-1/2} \exp\left(\frac{c z_b^2}{2 + 2c}\right),}{
#'   log sum_b pi_b exp(c z_b^2 / (2 + 2c)) / sqrt(1 + c),}
#' with \eqn{c = 6}, fixed weights \eqn{\pi_b}{pi_b}, and one more term for all slopes together.
#'
#' The p-value comes from flipping the signs of independent units' scores (Hemerik, Goeman and
#' Finos 2020), so the arms may differ in variance. If overlap is poor, only the rows that the rule
#' of Crump et al. (2009) keeps are tested, and a note says so.
#'
#' @inheritParams cfl_effects
#' @param on The null hypothesis. `"mean"`: the mean effect is the same at all values of the
#'   covariates. `"distribution"`: treatment shifts every outcome by one constant.
#' @return A `cfl_test`: a list with the `statistic`, the `p.value`, the `null` hypothesis in words,
#'   and in `withheld` the reason if no test could be made. [tidy()] gives it as one row.
#' @references
#' Andrews, D. W. K. and Ploberger, W. (1994). Optimal tests when a nuisance parameter is present
#' only under the alternative. *Econometrica* 62, 1383-1414.
#'
#' Crump, R. K., Hotz, V. J., Imbens, G. W. and Mitnik, O. A. (2009). Dealing with limited overlap
#' in estimation of average treatment effects. *Biometrika* 96, 187-199.
#'
#' Hemerik, J., Goeman, J. J. and Finos, L. (2020). Robust testing in generalized linear models by
#' sign flipping score contributions. *Journal of the Royal Statistical Society, Series B* 82,
#' 841-864.
#' @seealso [cfl_interaction_test()] to compare given groups; [cfl_projection()] and [cfl_effects()]
#'   for how the effect varies.
#' @examplesIf cfl_ready()
#' nsw <- cfl_dataset("nsw")
#' fit <- cfl(re78 ~ age + educ + re75, nsw, treatment = treat, propensity = "design", k = 2)
#' cfl_heterogeneity(fit)
#' @export
cfl_heterogeneity <- function(fit, on = "mean") {
  stored_or(fit, "heterogeneity", identical(on, "mean"), ask(fit, "heterogeneity", list(on = on)))
}

#' Effects on quantiles
#'
#' In each macrostate, a quantile of the outcome under treatment less the same quantile under
#' control. This compares two distributions; it is not a quantile of individuals' effects.
#'
#' @details
#' The effect at probability \eqn{q} is
#' \deqn{F_1^{-1}(q) - F_0^{-1}(q),}{F1^-1(q) - F0^-1(q),}
#' where each arm's distribution function is weighted by the propensity score to the population of
#' the fit's estimand (Firpo 2007). A doubly robust estimate of the probability below each weighted
#' quantile then corrects it. The standard error is that probability's, times the slope of the
#' quantile function.
#'
#' The outcome needs more than ten values, and fits with `instrument` or `absorb` are refused. A
#' quantile at a mass of tied outcomes, or in a thin tail, is withheld.
#'
#' @inheritParams cfl_effects
#' @param quantiles Probabilities between 0 and 1.
#' @return A `cfl_estimates`, as in [cfl_effects()], with a row for each `macrostate` and
#'   `quantile`.
#' @references
#' Firpo, S. (2007). Efficient semiparametric estimation of quantile treatment effects.
#' *Econometrica* 75, 259-276.
#' @seealso [cfl_effects()] for effects on means, or on an event such as `outcome = y > 0`;
#'   [cfl_heterogeneity()] to test for a constant shift.
#' @examplesIf cfl_ready()
#' nsw <- cfl_dataset("nsw")
#' fit <- cfl(re78 ~ age + educ + re75, nsw, treatment = treat, propensity = "design", k = 2)
#' cfl_quantile_effects(fit, quantiles = 0.6)
#' @export
cfl_quantile_effects <- function(fit, quantiles = c(0.25, 0.5, 0.75), level = 0.95) {
  ask(fit, "quantile_effects", mget(c("quantiles", "level")))
}

#' The best linear projection of the effect
#'
#' Summarises how the treatment effect varies with named covariates, by a linear regression that
#' need not be the true model.
#'
#' @details
#' For the conditional effect \eqn{\tau(X)}{tau(X)} and the named covariates \eqn{Z}, with an
#' intercept, the estimand is
#' \deqn{\beta = \arg\min_b E[(\tau(X) - Z'b)^2],}{beta = argmin_b E[(tau(X) - Z'b)^2],}
#' in the population of the fit's estimand. For the ATE, the doubly robust scores of [cfl_scores()]
#' are regressed on \eqn{Z} (Semenova and Chernozhukov 2021). For overlap weights, the outcome's
#' residual is regressed on \eqn{Z} times the treatment's residual (Robinson 1988). Standard errors
#' are HC3, or CR2 with clusters, as in [cfl_interaction_test()].
#'
#' @inheritParams cfl_effects
#' @param covariates Pre-treatment columns or expressions. Rows that lack one are left out.
#' @return A `cfl_estimates`, as in [cfl_effects()], with a row for the intercept and each
#'   coefficient.
#' @references
#' Robinson, P. M. (1988). Root-N-consistent semiparametric regression. *Econometrica* 56, 931-954.
#'
#' Semenova, V. and Chernozhukov, V. (2021). Debiased machine learning of conditional average
#' treatment effects and other causal functions. *The Econometrics Journal* 24, 264-289.
#' @seealso [cfl_heterogeneity()] to test for any variation; [cfl_effects()] for effects in groups.
#' @examplesIf cfl_ready()
#' nsw <- cfl_dataset("nsw")
#' fit <- cfl(re78 ~ age + educ + re75, nsw, treatment = treat, propensity = "design", k = 2)
#' cfl_projection(fit, c(age, educ))
#' @export
cfl_projection <- function(fit, covariates, level = 0.95, data = fit$data) {
  if (missing(covariates)) abort("Name the `covariates` to project the effect on.")
  columns <- as_written("covariates")
  refuse_posttreatment(expect_class(fit, "cfl_fit"), columns$covariates, data, NULL, "covariates")
  ask_with_columns(fit, "projection", columns, mget("level"), data)
}

#' Pointwise and simultaneous bootstrap intervals
#'
#' Resamples the estimates' influence values. No model is refitted, and the macrostates stay fixed.
#'
#' @details
#' The intervals are symmetric bootstrap-t intervals (Efron and Tibshirani 1993),
#' \deqn{\hat\theta_j \pm c \cdot se_j.}{estimate_j +/- c se_j.}
#' For a pointwise interval, \eqn{c} is the `level` quantile of the draws' absolute t statistics
#' \eqn{|t_j|}. For a simultaneous one it is that of \eqn{\max_j |t_j|}{max_j |t_j|} (Westfall and
#' Young 1993), so that the intervals cover all rows of the table at once.
#'
#' @inheritParams cfl_effects
#' @param draws The number of bootstrap draws.
#' @param of `"effects"` (the default with a treatment), `"contrasts"`, `"shares"` (the default
#'   without one) or `"profile"`.
#' @param method `"multiplier"` for Gaussian multipliers, with each statistic given t tails.
#'   `"rows"` or, for a fit with clusters, `"clusters"` draws those with replacement.
#' @return A `cfl_estimates`, as in [cfl_effects()], whose table has no `df`, and adds
#'   `simultaneous_low`, `simultaneous_high` and `p_simultaneous`. Its `replicates` is a matrix of
#'   draws by estimates, and `failed` counts the draws that were dropped.
#' @references
#' Efron, B. and Tibshirani, R. J. (1993). *An Introduction to the Bootstrap*. Chapman & Hall.
#'
#' Westfall, P. H. and Young, S. S. (1993). *Resampling-Based Multiple Testing*. Wiley.
#' @seealso [cfl_effects()] for analytic intervals; [cfl_stability()] to learn the macrostates again
#'   on resampled rows.
#' @examplesIf cfl_ready()
#' nsw <- cfl_dataset("nsw")
#' fit <- cfl(re78 ~ age + educ + re75, nsw, treatment = treat, propensity = "design", k = 2)
#' cfl_bootstrap(fit)
#' @export
cfl_bootstrap <- function(fit, draws = 999, of = NULL, method = "multiplier", level = 0.95) {
  ask(fit, "bootstrap", mget(c("draws", "of", "method", "level")))
}

#' @rdname cfl_effects
#' @export
cfl_scores <- function(fit) as.matrix(ask(fit, "scores"))

#' Checks of the design
#'
#' `cfl_diagnostics()` gives each macrostate's arm counts, control mean, balance and attrition, and
#' `cfl_overlap()` the spread of the propensity score.
#'
#' @details
#' Balance is the difference between the arms' means of a covariate, weighted to the fit's estimand,
#' over the covariate's standard deviation in all rows. An arm's effective sample size is
#' \deqn{(\sum v_i)^2 / \sum v_i^2}{(sum v_i)^2 / sum v_i^2}
#' (Kish 1965), where \eqn{v_i} is a row's sampling weight over its probability of being in that
#' arm.
#'
#' @inheritParams cfl_effects
#' @return A report that [tidy()] turns into a data frame.
#' * `cfl_diagnostics()`: for each macrostate, `treated_rows`, `control_rows`, `control_mean`,
#'   `worst_balance` (the largest absolute standardised difference), `treated_attrition` and
#'   `control_attrition`. An instrument adds `first_stage` and `first_stage_f`.
#' * `cfl_overlap()`: for each arm, `rows`, `effective_rows`, the `lowest`, `median` and `highest`
#'   probability of that arm, and the shares of rows where it is below 0.01 and 0.05.
#' @references
#' Kish, L. (1965). *Survey Sampling*. Wiley.
#' @seealso [cfl_balance()] for every covariate's balance; [cfl_sensitivity()] for unmeasured
#'   confounding; [cfl_detectable()] for power.
#' @examplesIf cfl_ready()
#' fit <- cfl(re78 ~ age + educ + re75, cfl_dataset("nsw"), treatment = treat, k = 2)
#' cfl_diagnostics(fit)
#' cfl_overlap(fit)
#' @export
cfl_diagnostics <- function(fit) ask(fit, "diagnostics")

#' @rdname cfl_diagnostics
#' @export
cfl_overlap <- function(fit) ask(fit, "overlap")

#' The smallest detectable difference between macrostates
#'
#' For each pair of macrostates, the smallest true difference in their effects that the study would
#' detect with a given power.
#'
#' @details
#' This is the minimum detectable effect of Bloom (1995),
#' \deqn{(t_{1 - \alpha / 2} + t_{power}) \cdot se,}{(t[1 - alpha / 2] + t[power]) se,}
#' where \eqn{se} is the difference's standard error, \eqn{t} a quantile of its t distribution, and
#' \eqn{\alpha}{alpha} is `1 - level`. Each test is two-sided, and is not adjusted for the others.
#'
#' @inheritParams cfl_effects
#' @param power The probability of detecting the difference.
#' @param level One less the test's significance level.
#' @return A report whose [tidy()] has each pair's `std.error` and `detectable` difference, in the
#'   outcome's units.
#' @references
#' Bloom, H. S. (1995). Minimum detectable effects: a simple way to report the statistical power of
#' experimental designs. *Evaluation Review* 19, 547-556.
#' @seealso [cfl_contrasts()] for the estimated differences; [cfl_interaction_test()] for their
#'   joint test.
#' @examplesIf cfl_ready()
#' nsw <- cfl_dataset("nsw")
#' fit <- cfl(re78 ~ age + educ + re75, nsw, treatment = treat, propensity = "design", k = 2)
#' cfl_detectable(fit)
#' @export
cfl_detectable <- function(fit, power = 0.8, level = 0.95) {
  ask(fit, "detectable", mget(c("power", "level")))
}

#' The value of treating chosen macrostates
#'
#' The mean gain per member of the population, net of cost, from treating some macrostates and not
#' the others.
#'
#' @details
#' Macrostate \eqn{g} has share \eqn{s_g} and doubly robust ATE \eqn{\tau_g}{tau_g}. The gains from
#' treating the set \eqn{S} at cost \eqn{c}, over treating nobody and over treating everyone, are
#' \deqn{\sum_{g \in S} s_g (\tau_g - c) \qquad \mbox{and} \qquad
#'   -\sum_{g \notin S} s_g (\tau_g - c).}{
#'   sum over g in S of s_g (tau_g - c), and minus the same sum over g not in S.}
#' Athey and Wager (2021) value policies by such scores. Standard errors count the errors of both
#' the effects and the shares, but not the choice of \eqn{S}: a set picked for its large estimates
#' will look too good. After a match, shares and effects are those of the match's estimand.
#' Fits with `instrument` or `absorb` are refused.
#'
#' @inheritParams cfl_effects
#' @param treat The numbers of the macrostates to treat.
#' @param cost The cost of treating one person, in the outcome's units.
#' @return A `cfl_estimates`, as in [cfl_effects()], with the gain against treating nobody and,
#'   unless all macrostates are treated, against treating everyone.
#' @references
#' Athey, S. and Wager, S. (2021). Policy learning with observational data. *Econometrica* 89,
#' 133-161.
#' @seealso [cfl_effects()] for each macrostate's effect; [cfl_validate()] to check them on fresh
#'   rows.
#' @examplesIf cfl_ready()
#' nsw <- cfl_dataset("nsw")
#' fit <- cfl(re78 ~ age + educ + re75, nsw, treatment = treat, propensity = "design", k = 2)
#' cfl_policy_value(fit, treat = 2, cost = 500)
#' @export
cfl_policy_value <- function(fit, treat, cost = 0, level = 0.95) {
  ask(fit, "policy_value", list(treat = treat, cost = cost, level = level))
}

#' Sensitivity to an unmeasured confounder
#'
#' Bounds how far a confounder of a given strength could move the overall effect and each
#' macrostate's.
#'
#' @details
#' The omitted-variable bias is at most (Chernozhukov et al. 2022)
#' \deqn{\sigma \nu \sqrt{R^2_Y R^2_D / (1 - R^2_D)},}{sigma nu sqrt(R2_Y R2_D / (1 - R2_D)),}
#' where \eqn{R^2_Y}{R2_Y} is `outcome_share` and \eqn{R^2_D}{R2_D} is `treatment_share`.
#' \eqn{\sigma}{sigma} is the root mean square of the outcome's residual, and \eqn{\nu}{nu} that of
#' the Riesz representer: the weights that the estimator gives the residuals. Under overlap weights,
#' their product is the ratio of the outcome's residual SD to the treatment's, as in Cinelli and
#' Hazlett (2020). The interval widens the usual one by this bound, which it treats as known. Fits
#' with an `instrument` are refused.
#'
#' @inheritParams cfl_effects
#' @param outcome_share The confounder's partial R-squared with the outcome: the share of residual
#'   variance that it explains.
#' @param treatment_share The same for the treatment under overlap weights. For other estimands, it
#'   is the share of the Riesz representer's mean square that is due to the confounder.
#' @return A report whose [tidy()] has a row for the overall effect and for each macrostate, with:
#' * `estimate`, `largest_bias`, and the widened interval `conf.low` to `conf.high`.
#' * `share_to_zero`, `share_to_insignificance`: robustness values. Each is the partial R-squared,
#'   equal for outcome and treatment, at which the estimate or its interval could reach zero.
#' @references
#' Chernozhukov, V., Cinelli, C., Newey, W., Sharma, A. and Syrgkanis, V. (2022). Long story short:
#' omitted variable bias in causal machine learning. NBER Working Paper 30302.
#'
#' Cinelli, C. and Hazlett, C. (2020). Making sense of sensitivity: extending omitted variable bias.
#' *Journal of the Royal Statistical Society, Series B* 82, 39-67.
#' @seealso [cfl_rosenbaum()] for matched pairs; [cfl_diagnostics()] for the measured covariates.
#' @examplesIf cfl_ready()
#' fit <- cfl(re78 ~ age + educ + re75, cfl_dataset("nsw"), treatment = treat, k = 2)
#' cfl_sensitivity(fit, outcome_share = 0.05, treatment_share = 0.05)
#' @export
cfl_sensitivity <- function(fit, outcome_share = 0.02, treatment_share = 0.02, level = 0.95) {
  ask(fit, "sensitivity", mget(c("outcome_share", "treatment_share", "level")))
}
