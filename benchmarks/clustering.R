# Usage: Rscript clustering.R DRAWS_FILE N_DRAWS LOSS REPEATS
# Prints the expected loss, the number of clusters and the CPU seconds of salso's default search.
suppressMessages(library(salso))
args <- commandArgs(trailingOnly = TRUE)
labels <- readBin(args[1], "integer", file.size(args[1]) / 4)
draws <- matrix(labels, nrow = as.integer(args[2]), byrow = TRUE)
loss <- if (args[3] == "vi") VI() else binder()

seconds <- numeric(as.integer(args[4]))
for (i in seq_along(seconds)) {
  set.seed(1)
  used <- system.time(estimate <- suppressWarnings(salso(draws, loss, nCores = 1)))
  seconds[i] <- used[["user.self"]] + used[["sys.self"]]
}
cat(sprintf("%.12f %d %f\n", attr(estimate, "info")$expectedLoss, max(estimate), min(seconds)))
