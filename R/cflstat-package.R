#' @description
#' Causal feature learning (Chalupka, Eberhardt and Perona 2017; Huang, Lu and Tolbert 2025) groups
#' rows whose outcomes have the same distribution into *macrostates*. cflstat learns them, and gives
#' treatment effects, tests and intervals that allow for their having been learned from the same
#' data. The statistics run in Python: call [install_cflstat()] once, then start with [cfl()].
#'
#' Every result prints, and [tidy()] gives its table. Bad input raises a condition of class
#' `cflstat_error`.
#'
#' @section Set up and read data:
#' * [install_cflstat()], [cfl_doctor()], [cfl_ready()]: set up and check Python.
#' * [cfl_read()], [cfl_dataset()]: your files, and example data.
#'
#' @section Learn and describe macrostates:
#' * [cfl()]: learn them, with or without a treatment.
#' * [cfl_profile()], [cfl_rules()], [cfl_switch_table()]: who is in each.
#' * [cfl_heldout_labels()], [cfl_membership()], [predict.cfl_fit()]: labels and weights for rows.
#' * [cfl_stability()], [cfl_sweep()]: how far they move on refitting.
#' * [cfl_deviations()], [cfl_within_test()], [cfl_importance()]: how well they describe their
#'   members, and by which covariates.
#' * [cfl_outcome_macrostates()], [cfl_regularity()]: macrostates of the outcome.
#'
#' @section Estimate and test effects:
#' * [cfl_effects()], [cfl_ate()], [cfl_contrasts()], [cfl_scores()]: effects on means.
#' * [cfl_heterogeneity()], [cfl_interaction_test()]: whether the effect varies at all, or between
#'   groups.
#' * [cfl_quantile_effects()], [cfl_projection()], [cfl_policy_value()]: other estimands.
#' * [cfl_bootstrap()]: simultaneous intervals.
#'
#' @section Check a result:
#' * [cfl_diagnostics()], [cfl_overlap()], [cfl_balance()]: whether the arms are comparable.
#' * [cfl_sensitivity()]: unmeasured confounding.
#' * [cfl_detectable()]: the smallest difference that the study could find.
#' * [cfl_validate()]: fresh rows.
#'
#' @section Match or weight:
#' * [cfl_match()], [as_cfl_match()]: make a match, or take over MatchIt's.
#' * [cfl_balance()], [cfl_account()], [cfl_match_data()]: inspect it.
#' * [cfl_effect()], [cfl_rosenbaum()]: its effect, and bounds under hidden bias.
#'
#' @section From observational to causal macrostates:
#' * [cfl_plan_experiment()], [cfl_causal_macrostates()]: plan an experiment, and analyse it.
#' * [cfl_exact_partitions()], [cfl_coarsens()]: the partitions of a known model.
#'
#' @section Causal graphs:
#' * [cfl_discover()]: search for a graph.
#' * [cfl_graph_test()], [cfl_inequalities()]: test one that may have hidden nodes.
#' * [cfl_independence_tests()], [cfl_d_separations()], [cfl_compare()]: independence in data and in
#'   graphs.
#' * [cfl_entropy()], [cfl_mutual_information()], [cfl_unique_information()]: information.
#'
#' @section Report and save:
#' * [tidy.cfl_fit()], [glance.cfl_fit()], [augment.cfl_fit()]: results as data frames.
#' * [plot.cfl_result()], [cfl_table()], [cfl_report()]: figures, tables and an HTML page.
#' * [cfl_save()], [cfl_load()]: a file that R and Python can both open.
#' @references
#' Chalupka, K., Eberhardt, F. and Perona, P. (2017). Causal feature learning: an overview.
#' *Behaviormetrika* 44, 137-164.
#'
#' Huang, J., Lu, J. and Tolbert, A. W. (2025). Causal feature learning in the social sciences.
#' Preprint.
#' @examplesIf cfl_ready()
#' nsw <- cfl_dataset("nsw")
#' fit <- cfl(re78 ~ age + educ + re75, nsw, treatment = treat, propensity = "design", k = 2)
#' tidy(fit)
"_PACKAGE"
