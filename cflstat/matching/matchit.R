# Running MatchIt for matchit.py. The R package and rpy2 both load this file.

# Takes and returns encoded values. Columns have neutral names, so no text of the user's is parsed.
call_matchit <- function(request) {
  request <- decode(request)
  seed <- globalenv()$.Random.seed
  on.exit({
    rm(".Random.seed", envir = globalenv())
    if (!is.null(seed)) list2env(list(.Random.seed = seed), globalenv())
    RNGkind() # reloads the state, which reticulate writes out again when its call returns
  })
  set.seed(request$seed)
  formulas <- lapply(request$formulas, stats::as.formula)
  request$options[["caliper"]] <- unlist(request$options[["caliper"]])
  warnings <- character()
  keep_warning <- function(condition) {
    warnings <<- c(warnings, conditionMessage(condition))
    invokeRestart("muffleWarning")
  }
  encode(tryCatch(
    withCallingHandlers(
      {
        made <- do.call(MatchIt::matchit, c(formulas, list(data = request$data), request$options))
        c(matchit_parts(made), list(warnings = as.list(warnings)))
      },
      warning = keep_warning
    ),
    error = function(condition) list(error = conditionMessage(condition))
  ))
}

matchit_parts <- function(made) {
  rows <- data.frame(weights = as.double(made$weights), discarded = as.logical(made$discarded))
  if (is.null(dim(made$distance))) rows$distance <- unname(made$distance)
  if (!is.null(made$subclass)) rows$subclass <- as.integer(made$subclass)
  pairs <- NULL
  if (!is.null(made$match.matrix)) {
    position <- function(names) match(as.vector(names), names(made$treat))
    partners <- t(made$match.matrix)
    focal <- position(colnames(partners))[col(partners)]
    pairs <- data.frame(focal, partner = position(partners))
    pairs <- pairs[!is.na(pairs$partner), ]
  }
  method <- c(made$info$method, "none")[1]
  list(rows = rows, pairs = pairs, estimand = made$estimand, method = method)
}
