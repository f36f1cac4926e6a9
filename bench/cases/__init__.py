"""Each module here registers its cases with `harness.case`."""
