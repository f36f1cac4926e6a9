"""The classic estimators' worst error for one sample, relative to its peak."""

import numpy as np

import gpukde

DENSITIES = (1, 2, 4, 8, 16)  # nodes per bandwidth
SAMPLES = np.linspace(0, 0.999, 41)[:, None, None]  # a batch, all through one cell

print("| Nodes per bandwidth | " + " | ".join(map(str, DENSITIES)) + " |")
print("|---" * (1 + len(DENSITIES)) + "|")
for option, value in (("binning", "linear"), ("binning", "nearest"), ("method", "box")):
    errors = []
    for h in DENSITIES:
        got, exact = (
            gpukde.density(SAMPLES, 201, (-100, 100), bandwidth=h, **options).values
            for options in ({option: value}, {"method": "exact"})
        )
        errors.append(f"{abs(got - exact).max() / exact.max():.2%}")
    print(f'| `{option}="{value}"` | ' + " | ".join(errors) + " |")
