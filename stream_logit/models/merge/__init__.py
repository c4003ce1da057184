"""Adding up what Bayesian learners have learned apart."""
