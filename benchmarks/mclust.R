# Rscript mclust.R density|groups DATA.csv POINTS.csv|MOST_GROUPS
suppressMessages(library(mclust))
arguments <- commandArgs(trailingOnly = TRUE)
rows <- as.matrix(read.csv(arguments[2], header = FALSE))
if (arguments[1] == "density") {
  at <- scan(arguments[3], quiet = TRUE)
  mixture <- densityMclust(rows[, 1], G = 1:15, plot = FALSE, verbose = FALSE)
  width <- KernSmooth::dpik(rows[, 1])
  result <- cbind(predict(mixture, at), sapply(at, function(x) mean(dnorm(x, rows, width))))
} else {
  shapes <- if (ncol(rows) == 1) c("E", "V") else c("EII", "VII", "EEE", "VVV")
  counts <- seq_len(as.integer(arguments[3]))
  fits <- list(Mclust(rows, counts, shapes, verbose = FALSE))
  if (ncol(rows) > 1) {
    ward <- list(hcPairs = hc(rows, "EII", use = "VARS"))
    fits[[2]] <- Mclust(rows, counts, shapes, initialization = ward, verbose = FALSE)
  }
  fits <- Filter(Negate(is.null), fits)
  result <- fits[[which.max(sapply(fits, function(fit) fit$bic))]]$classification
}
write.table(result, row.names = FALSE, col.names = FALSE)
