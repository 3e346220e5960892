# Run by $GLMNET_RSCRIPT: fit and time one path. The two files named hold float64 in column order.
suppressMessages(library(glmnet))
files <- commandArgs(trailingOnly = TRUE)
problem <- file(files[1], "rb")
take <- function(count) readBin(problem, "double", count)
sizes <- take(3)
tol <- take(1)
X <- matrix(take(sizes[1] * sizes[2]), sizes[1])
y <- factor(take(sizes[1]))
alphas <- take(sizes[3])
close(problem)

glmnet.control(fdev = 0, devmax = 1, thresh = tol)  # the first two stop a path early
fit <- function() {
  glmnet(X, y, family = if (nlevels(y) == 2) "binomial" else "multinomial",
         type.multinomial = "grouped", lambda = alphas / nrow(X), standardize = FALSE)
}
model <- fit()
seconds <- median(replicate(if (nlevels(y) == 2) 3 else 1, system.time(fit())[["elapsed"]]))
weights <- if (nlevels(y) == 2) list(coef(model)) else coef(model)
writeBin(c(seconds, unlist(lapply(weights, as.vector), use.names = FALSE)), files[2])
