"""What is being estimated: kernels, rules, bounds, periods and covariances."""
