# A Dirichlet-process mixture of Cauchy or normal laws, for nimble.py.
# Usage: Rscript nimble.R DATA BASE_MEAN ITERATIONS OUTPUT cauchy|normal
# Prints the CPU seconds until the first 1,000 iterations end, then those of the timed run.
suppressMessages(library(nimble))
nimbleOptions(verbose = FALSE, MCMCprogressBar = FALSE)
arguments <- commandArgs(trailingOnly = TRUE)
y <- scan(arguments[1], quiet = TRUE)
cpu <- function() sum(proc.time()[-3])

set.seed(1)
n_atoms <- 50
m <- as.numeric(arguments[2])
inits <- list(z = sample(5, length(y), replace = TRUE), mu = rnorm(n_atoms, m, 5))
if (arguments[5] == "cauchy") {
  code <- nimbleCode({
    z[1:n] ~ dCRP(1, size = n)
    for (k in 1:n_atoms) mu[k] ~ dnorm(m, sd = 5)
    for (i in 1:n) y[i] ~ dt(mu[z[i]], sigma = 1, df = 1)
  })
} else {
  code <- nimbleCode({
    z[1:n] ~ dCRP(1, size = n)
    for (k in 1:n_atoms) {
      variance[k] ~ dinvgamma(2, scale = 1)
      mu[k] ~ dnorm(m, var = variance[k] / 0.1)
    }
    for (i in 1:n) y[i] ~ dnorm(mu[z[i]], var = variance[z[i]])
  })
  inits$variance <- rep(1, n_atoms)
}
constants <- list(n = length(y), n_atoms = n_atoms, m = m)
model <- nimbleModel(code, constants = constants, data = list(y = y), inits = inits)
compiled_model <- compileNimble(model)
mcmc <- compileNimble(buildMCMC(model, monitors = "z", print = FALSE), project = model)
mcmc$run(1000)
first <- cpu()

mcmc$run(as.integer(arguments[3]), reset = FALSE, resetMV = TRUE)
seconds <- cpu() - first
summaries <- apply(as.matrix(mcmc$mvSamples), 1, function(labels) {
  shares <- tabulate(labels) / length(labels)
  shares <- shares[shares > 0]
  c(length(shares), -sum(shares * log(shares)))
})
write.table(t(summaries), arguments[4], row.names = FALSE, col.names = FALSE)
cat("\n", first, seconds, "\n")
