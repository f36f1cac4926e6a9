"""Reading the adaptive estimate. Its kernels are few enough to be summed on the host."""
