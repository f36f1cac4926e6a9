"""The rules that choose a bandwidth or a covariance."""
