#' Search for a causal graph
#'
#' The search assumes independent rows, and that no common cause is hidden. Factors, and numbers
#' with at most five values, are discrete nodes; other numbers depend linearly on their parents.
#'
#' @details
#' The default search is the package's own. It uses simulated annealing, first on the order of the
#' nodes and then on the edges. A graph is scored by its likelihood, and by how well its
#' d-separations agree with the tests of [cfl_independence_tests()]. The likelihood is BDeu
#' (Heckerman, Geiger and Chickering 1995) if every node is discrete, and otherwise Gaussian with
#' the penalty of BIC (Schwarz 1978).
#'
#' `"gradient"` and `"langevin"` follow DAGPA (Zhou et al. 2025), which makes d-separation
#' differentiable in the edges' weights. They do not reproduce it exactly: the Langevin sampler
#' takes every step that it proposes.
#'
#' Data identify a graph only up to its Markov equivalence class, so the direction of some edges may
#' be left undecided.
#'
#' @param data A data frame.
#' @param columns The names of the nodes. By default all columns but those that `macrostates`
#'   replace.
#' @param method `"hybrid"` anneals on the likelihood and the independence tests. `"gradient"` and
#'   `"langevin"` are gradient searches after DAGPA, on the tests alone.
#' @param tiers A list of groups of nodes, in time order. No edge leads to an earlier tier.
#' @param required,forbidden Edges, as `"A -> B; C -> D"` or a table of parents and children.
#' @param macrostates A named list of further nodes. Each is a fit to other rows, or a formula that
#'   is fitted to 40% of the rows and leaves the rest to the graph.
#' @param bootstrap The number of resamples behind each edge's frequency.
#' @param seed Fixes every result.
#' @param n_jobs Processes for the bootstrap.
#' @return A `cfl_graph`, with [tidy()] and [plot()] methods. It is a list that holds:
#' * `nodes`: their names.
#' * `edges`, `undecided`: data frames with `from` and `to`, of all edges and of those whose
#'   direction is undecided.
#' * `adjacency`: a matrix that marks where the row is a parent of the column.
#' * `dot`, `dagitty`, `dagitty_class`: the graph as text for Graphviz and for dagitty, and its
#'   equivalence class for dagitty.
#' @references
#' Heckerman, D., Geiger, D. and Chickering, D. M. (1995). Learning Bayesian networks: the
#' combination of knowledge and statistical data. *Machine Learning* 20, 197-243.
#'
#' Schwarz, G. (1978). Estimating the dimension of a model. *The Annals of Statistics* 6, 461-464.
#'
#' Zhou, J., Wang, M., He, A., Zhou, Y., Olya, H., Kocaoglu, M. and Ribeiro, B. (2025).
#' Differentiable constraint-based causal discovery. *Advances in Neural Information Processing
#' Systems* 38.
#' @seealso [cfl_graph_test()] to test a graph that may have hidden nodes; [cfl_compare()] to
#'   compare two graphs.
#' @examplesIf cfl_ready()
#' nodes <- c("age", "educ", "re75", "re78")
#' graph <- cfl_discover(cfl_dataset("cps"), nodes, tiers = list(nodes[1:2], "re75", "re78"))
#' graph
#' @export
cfl_discover <- function(data, columns = NULL, method = "hybrid", tiers = NULL, required = NULL,
                         forbidden = NULL, macrostates = NULL, bootstrap = 0, seed = 0,
                         n_jobs = 1) {
  table <- plain_table(data)
  named <- lapply(as_written("columns", "tiers"), written_names, table)
  columns <- named$columns
  tiers <- named$tiers
  nodes <- learned_nodes(macrostates, table)
  if (is.null(columns)) columns <- setdiff(names(table), nodes$replaced)
  options <- c(mget(c("method", "bootstrap", "seed", "n_jobs")), list(
    columns = as.list(columns), tiers = if (!is.null(tiers)) unname(as.list(tiers)),
    required = graph_text(required), forbidden = graph_text(forbidden), macrostates = nodes$options
  ))
  graph <- call_python("discover", options, columns = c(crossing(table), nodes$columns))
  dimnames(graph$adjacency) <- list(graph$nodes, graph$nodes)
  graph
}

#' Test a causal graph that may have hidden nodes
#'
#' `cfl_graph_test()` tests the independences and information inequalities that a DAG implies, on
#' independent rows. `cfl_inequalities()` lists those inequalities without any data.
#'
#' @details
#' Each d-separation among the observed nodes is tested by Pearson's statistic. The inequalities are
#' those of Chicharro and Nguyen (2024), who extend Steudel and Ay (2015). In the simplest, groups
#' of nodes \eqn{A_1, \ldots, A_n}{A_1, ..., A_n} that the graph makes suitably independent given
#' \eqn{Z} satisfy
#' \deqn{I(Y; A_1, \ldots, A_n \mid Z) \ge \sum_i I(Y; A_i \mid Z) / d_i,}{
#'   I(Y; A_1, ..., A_n | Z) >= sum_i I(Y; A_i | Z) / d_i,}
#' where \eqn{I} is mutual information, \eqn{Y} the `target`, and \eqn{d_i} counts the groups that
#' overlap with \eqn{A_i} at any one node. Others have entropies or unique informations as terms.
#'
#' The default test of an inequality is the package's own. It uses leave-one-out losses whose bias
#' favours the graph, and is checked by simulation from 100 rows. Holm's (1979) method covers all
#' the tests. A graph with nothing to test gets a p-value of 1, so a large p-value does not confirm
#' a graph.
#'
#' @inheritParams cfl_discover
#' @param graph Arrows such as `"U -> A; U -> B"`, a dagitty object or text, a table of parents and
#'   children, or a result of [cfl_discover()]. Nodes that are not columns are hidden.
#' @param hidden Nodes to treat as hidden, whatever the columns are called.
#' @param groups A list of groups of nodes. Only their inequalities are tested.
#' @param target The node whose information the groups share. By default each is tried.
#' @param given The nodes to condition on. By default small sets are tried.
#' @param bins How many equal bins a continuous node gets. It is never conditioned on.
#' @param method `"leave-one-out"`, or `"exact"` for a test that is valid at any number of rows.
#'   That has less power, and covers only inequalities without a target.
#' @param observed The nodes that are not hidden.
#' @return
#' * `cfl_graph_test()`: a `cfl_test`, with the `p.value` of the whole graph and the nodes taken as
#'   `hidden`. Its [tidy()] has a row for each `implication`.
#' * `cfl_inequalities()`: a data frame with each `inequality`, its `source` in Chicharro and Nguyen
#'   (2024), the `reasons` that it follows from the graph, and whether it is `vacuous`, that is,
#'   true of every distribution.
#' @references
#' Chicharro, D. and Nguyen, J. K. (2024). Causal structure learning with conditional and unique
#' information groups-decomposition inequalities. *Entropy* 26, 440.
#'
#' Holm, S. (1979). A simple sequentially rejective multiple test procedure. *Scandinavian Journal
#' of Statistics* 6, 65-70.
#'
#' Steudel, B. and Ay, N. (2015). Information-theoretic inference of common ancestors. *Entropy* 17,
#' 2304-2327.
#' @seealso [cfl_discover()] to search for a graph; [cfl_entropy()] for the measures of information.
#' @examplesIf cfl_ready()
#' triangle <- "U -> A; U -> B; V -> B; V -> C; W -> C; W -> A"
#' cfl_inequalities(triangle, c("A", "B", "C"))
#' cause <- rep(0:1, 100)
#' cfl_graph_test(triangle, data.frame(A = cause, B = cause, C = cause))
#' @export
cfl_graph_test <- function(graph, data, hidden = NULL, groups = NULL, target = NULL, given = NULL,
                           macrostates = NULL, bins = 3, method = "leave-one-out", seed = 0) {
  table <- plain_table(data)
  nodes <- learned_nodes(macrostates, table)
  options <- c(
    mget(c("hidden", "groups", "target", "given", "bins", "method", "seed")),
    list(graph = graph_text(graph), macrostates = nodes$options)
  )
  call_python("graph_test", options, columns = c(crossing(table), nodes$columns))
}

#' @rdname cfl_graph_test
#' @export
cfl_inequalities <- function(graph, observed, groups = NULL, target = NULL, given = NULL) {
  graph <- graph_text(graph)
  call_python("inequality_table", mget(c("graph", "observed", "groups", "target", "given")))
}

#' Independence in data and in graphs
#'
#' `cfl_independence_tests()` tests every pair of columns, alone and given each other one.
#' `cfl_d_separations()` answers the same questions of a DAG, by d-separation (Pearl 2009).
#' `cfl_compare()` measures how close two DAGs are.
#'
#' @details
#' Numbers are tested by Fisher's z,
#' \deqn{z = \sqrt{n - s - 3} \; \mbox{atanh}(r),}{z = sqrt(n - s - 3) atanh(r),}
#' where \eqn{r} is their partial correlation in \eqn{n} rows given \eqn{s} columns, so only linear
#' dependence is found. Factors get Pearson's chi-square test, and mixtures Pillai's trace on
#' dummies. Numbers with at most five values count as factors. The p-values are not adjusted.
#'
#' @param data A data frame.
#' @param columns The names of the columns to test. By default all.
#' @param adjacency A square matrix, true where the row is a parent of the column.
#' @param graph,truth Graphs, as in [cfl_graph_test()].
#' @return
#' * `cfl_independence_tests()`: a data frame with a row for each pair `x` and `y` and each column
#'   `given` (empty for none), and its p-value.
#' * `cfl_d_separations()`: a list of the logical arrays `marginal` (x by y) and `given` (z by x by
#'   y), true where x and y are d-separated.
#' * `cfl_compare()`: a list of `ci_mcc`, the Matthews correlation between the graphs' d-separations
#'   given at most one node (as in Zhou et al. 2025), and `shd`, the structural Hamming distance
#'   between their equivalence classes.
#' @references
#' Pearl, J. (2009). *Causality: Models, Reasoning, and Inference*, 2nd edition. Cambridge
#' University Press.
#'
#' Zhou, J., Wang, M., He, A., Zhou, Y., Olya, H., Kocaoglu, M. and Ribeiro, B. (2025).
#' Differentiable constraint-based causal discovery. *Advances in Neural Information Processing
#' Systems* 38.
#' @seealso [cfl_discover()] and [cfl_graph_test()], which build on these; [cfl_entropy()] for
#'   measures of dependence.
#' @examplesIf cfl_ready()
#' cfl_independence_tests(cfl_dataset("nsw"), c("age", "educ", "re78"))
#' chain <- rbind(A = c(0, 1, 0), B = c(0, 0, 1), C = c(0, 0, 0)) == 1
#' cfl_d_separations(chain)$given["B", "A", "C"]
#' cfl_compare("A -> B -> C", "A -> B; C -> B")
#' @export
cfl_independence_tests <- function(data, columns = NULL) {
  columns <- written_names(as_written("columns")$columns, data)
  options <- list(columns = if (length(columns)) as.list(columns))
  call_python("graphs.independence_tests", options, columns = crossing(plain_table(data)))
}

#' @rdname cfl_independence_tests
#' @export
cfl_d_separations <- function(adjacency) {
  found <- call_python("graphs.d_separations", list(adjacency = as.matrix(adjacency)))
  named <- function(one) `dimnames<-`(one, rep(list(rownames(adjacency)), length(dim(one))))
  stats::setNames(lapply(found, named), c("marginal", "given"))
}

#' @rdname cfl_independence_tests
#' @export
cfl_compare <- function(graph, truth) {
  call_python("graphs.compare", list(graph = graph_text(graph), truth = graph_text(truth)))
}

#' Entropy, mutual information and unique information
#'
#' Measures of information in discrete variables. `cfl_unique_information()` gives what `source` has
#' about `target` that `without` lacks.
#'
#' @details
#' With \eqn{p} the observed shares, conditional entropy and mutual information (Cover and
#' Thomas 2006) are
#' \deqn{H(Y \mid Z) = -\sum_{y, z} p(y, z) \log_2 p(y \mid z),}{
#'   H(Y | Z) = -sum p(y, z) log2 p(y | z),}
#' \deqn{I(Y; X \mid Z) = H(Y \mid Z) - H(Y \mid X, Z).}{I(Y; X | Z) = H(Y | Z) - H(Y | X, Z).}
#' The unique information (Bertschinger et al. 2014) is
#' \deqn{\min_Q I_Q(Y; X \mid W, Z),}{min_Q I_Q(Y; X | W, Z),}
#' over distributions \eqn{Q} with the observed margins of \eqn{(Y, X, Z)} and \eqn{(Y, W, Z)}.
#' These are plug-in estimates, with no correction for bias in small samples.
#'
#' @param data A data frame of discrete columns, or a [base::table()] of counts or probabilities.
#'   Rows with missing values are left out.
#' @param of,target The columns \eqn{Y}.
#' @param source The columns \eqn{X}.
#' @param without The columns \eqn{W}.
#' @param given The columns \eqn{Z} to condition on. By default none.
#' @param weights The name of a column of probabilities or counts.
#' @return One number, in bits.
#' @references
#' Bertschinger, N., Rauh, J., Olbrich, E., Jost, J. and Ay, N. (2014). Quantifying unique
#' information. *Entropy* 16, 2161-2183.
#'
#' Cover, T. M. and Thomas, J. A. (2006). *Elements of Information Theory*, 2nd edition. Wiley.
#' @seealso [cfl_graph_test()] for the inequalities that a graph implies between these;
#'   [cfl_independence_tests()] for p-values.
#' @examplesIf cfl_ready()
#' cfl_entropy(Titanic, "Survived")
#' cfl_mutual_information(Titanic, "Survived", "Sex", given = "Class")
#' cfl_unique_information(Titanic, "Survived", "Sex", without = "Class")
#' @export
cfl_entropy <- function(data, of, given = NULL, weights = NULL) {
  information("entropy", data, as_written("of", "given", "weights"))
}

#' @rdname cfl_entropy
#' @export
cfl_mutual_information <- function(data, target, source, given = NULL, weights = NULL) {
  information("mutual_information", data, as_written("target", "source", "given", "weights"))
}

#' @rdname cfl_entropy
#' @export
cfl_unique_information <- function(data, target, source, without, given = NULL, weights = NULL) {
  roles <- as_written("target", "source", "without", "given", "weights")
  information("unique_information", data, roles)
}

information <- function(measure, data, roles) {
  roles <- lapply(roles, written_names, data)
  weights <- roles$weights
  roles$weights <- NULL
  if (is.array(data) && !is.null(weights)) abort("Counts are weights already: omit `weights`.")
  if (is.array(data)) data <- as.data.frame(as.table(data), responseName = (weights <- ".mass"))
  columns <- named_columns(unique(c(unlist(roles), weights)), plain_table(data), "A variable")
  call_python(paste0("graphs.", measure), c(roles, list(weights = weights)), columns = columns)
}

graph_text <- function(graph) {
  if (inherits(graph, "cfl_graph")) {
    graph$dagitty
  } else if (NCOL(graph) == 2) {
    unname(Map(list, as.character(graph[, 1, drop = TRUE]), as.character(graph[, 2, drop = TRUE])))
  } else if (is.character(graph)) {
    paste(unclass(graph), collapse = "\n")
  } else {
    graph
  }
}

# Macrostates as Python takes them, the further columns that they need, and those they replace.
learned_nodes <- function(macrostates, table) {
  if (is.null(macrostates)) {
    return(list())
  }
  if (!is.list(macrostates) || is.object(macrostates) || is.null(names(macrostates))) {
    abort("`macrostates` must be a named list of formulas or fits.")
  }
  is_fit <- vapply(macrostates, inherits, TRUE, "cfl_fit")
  fits <- unname(macrostates[is_fit])
  formulas <- lapply(macrostates[!is_fit], stats::as.formula)
  covariates <- function(formula) all.vars(stats::terms(formula, data = table)[[3]])
  list(
    options = c(lapply(macrostates[is_fit], whole_reference), lapply(formulas, formula_text)),
    columns = do.call(c, lapply(fits, predictor_columns, table)),
    replaced = unlist(c(lapply(fits, covariate_names), lapply(formulas, covariates)))
  )
}
