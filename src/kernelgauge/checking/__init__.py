"""A verdict and a score for one solution: the gates, the confined runner, and the judge."""
