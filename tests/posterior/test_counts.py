import numpy as np
import pymc as pm
from scipy import special, stats

import pymc_bnp as bnp
from pymc_bnp.posterior import n_clusters, n_components
from pymc_bnp.posterior.readers import find_fit
from pymc_bnp.posterior.readers.prior_counts import PRIOR_DRAWS
from tests.monte_carlo import assert_mean
from tests.posterior import slow
from tests.posterior.fits import KERNEL, SIGMA, sample


def test_the_prior_is_averaged_over_a_learned_concentration():
    with pm.Model() as model:
        prior = bnp.DirichletProcess(pm.Gamma("alpha", 2, 2))
        bnp.Mixture("y", prior, KERNEL, observed=np.linspace(0, 1, 30))
        found = find_fit(sample(2), model).prior_n_clusters(8)
    alphas = stats.gamma(2, scale=0.5).ppf((np.arange(200) + 0.5) / 200)
    laws = np.array([bnp.DirichletProcess(alpha).n_clusters_pmf(30)[:8] for alpha in alphas])
    assert np.all(np.abs(found - laws.mean(axis=0)) < 5 * laws.std(axis=0) / np.sqrt(PRIOR_DRAWS))


def test_the_prior_of_a_copy_has_the_concentration_that_it_was_given():
    with pm.Model() as model:
        prior = bnp.DirichletProcess(pm.Gamma("alpha", 2, 2))
        bnp.Mixture("y", prior, KERNEL, observed=np.linspace(0, 1, 30))
    with pm.do(model, {"alpha": 5.0}):
        found = find_fit(sample(2)).prior_n_clusters(8)
    np.testing.assert_allclose(found, bnp.DirichletProcess(5.0).n_clusters_pmf(30)[:8])


def test_the_number_of_components_matches_enumeration():
    y, m, components = np.array([-1, -0.8, 0.1, 0.3]), np.arange(1, 30), stats.poisson(2, loc=1)
    exact = np.zeros(len(m))
    for labels in slow.all_partitions(4):
        sizes = np.bincount(labels)
        evidence = stats.multivariate_normal.pdf(
            y, cov=slow.together(labels) + SIGMA**2 * np.eye(4)
        )
        ways = special.perm(m, len(sizes)) * special.factorial(sizes).prod()
        exact += evidence * components.pmf(m) * ways / special.poch(m, 4)
    with pm.Model():
        bnp.Mixture("y", bnp.MixtureOfFiniteMixtures(components, 1.0), KERNEL, observed=y)
        idata = sample(1000, chains=2)
        counts = n_components(idata)
        assert (counts >= n_clusters(idata)).all()
    assert_mean(counts.values[..., None] == m[:7], exact[:7] / exact.sum())
