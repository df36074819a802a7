# `expression` is genes by cells, in the units that cluster-mean.toml names. Return a matrix of the same shape.
impute <- function(expression, clusters, components) {
  scores <- prcomp(t(expression), rank. = components)$x
  membership <- kmeans(scores, centers = clusters, nstart = 10)$cluster
  means <- t(rowsum(t(expression), membership) / tabulate(membership))
  zeros <- expression == 0
  expression[zeros] <- means[, membership][zeros]
  expression
}
