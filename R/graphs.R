#' Search for a causal graph
#'
#' The search assumes independent rows, and that no common cause is hidden. Factors, and numbers
#' with at most five values, are discrete nodes; other numbers depend linearly on their parents.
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
#' @return A `cfl_graph`, with `edges`, the `undecided` among them, an `adjacency` matrix, and the
#'   texts `dot`, `dagitty` and `dagitty_class`. It has [tidy()] and [plot()] methods.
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
#' @inheritParams cfl_discover
#' @param graph Arrows such as `"U -> A; U -> B"`, a dagitty object or text, a table of parents and
#'   children, or a result of [cfl_discover()]. Nodes that are not columns are hidden.
#' @param hidden Nodes to treat as hidden, whatever the columns are called.
#' @param groups A list of groups of nodes. Only their inequalities are tested.
#' @param target The node whose information the groups share. By default each is tried.
#' @param given The nodes to condition on. By default small sets are tried.
#' @param bins How many equal bins a continuous node gets. It is never conditioned on.
#' @param method `"exact"` keeps only inequalities whose test is valid at any number of rows.
#' @param observed The nodes that are not hidden.
#' @return A test whose [tidy()] has a row for each implication, or a data frame.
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

#' The parts of the graph tools
#'
#' `cfl_independence_tests()` tests every pair of columns, alone and given each other one.
#' `cfl_d_separations()` answers the same questions of a DAG. `cfl_compare()` measures how close two
#' DAGs are. The others measure information, in bits: `cfl_unique_information()` gives what `source`
#' has about `target` that `without` lacks.
#'
#' @param data A data frame. For information, its columns are discrete, or it is a [base::table()].
#' @param columns The names of the columns to test. By default all.
#' @param adjacency A square matrix, true where the row is a parent of the column.
#' @param graph,truth Graphs, as in [cfl_graph_test()].
#' @param of,target,source,without,given Names of columns.
#' @param weights The name of a column of probabilities or counts.
#' @return A data frame of p-values; the arrays `marginal` (x by y) and `given` (z by x by y); the
#'   list of `ci_mcc` and `shd`; or a number.
#' @examplesIf cfl_ready()
#' cfl_mutual_information(Titanic, "Survived", "Sex", given = "Class")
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

#' @rdname cfl_independence_tests
#' @export
cfl_entropy <- function(data, of, given = NULL, weights = NULL) {
  information("entropy", data, as_written("of", "given", "weights"))
}

#' @rdname cfl_independence_tests
#' @export
cfl_mutual_information <- function(data, target, source, given = NULL, weights = NULL) {
  information("mutual_information", data, as_written("target", "source", "given", "weights"))
}

#' @rdname cfl_independence_tests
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
