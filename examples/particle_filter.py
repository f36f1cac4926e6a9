"""A particle filter that reports the mode of its particles, where their mean misleads.

A robot drives west and measures only its distance to a wall and, roughly, its compass heading.
Many particles think it is on the wall's other side, so their mean lies in the wall. And headings
just under π and just over −π average to east.
"""

import matplotlib.pyplot as plt
import numpy as np

import gpukde

rng = np.random.default_rng(0)
steps, count = 40, 5000


def wrapped(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


def move(state, noise):
    """The state is the distance north of the wall, and the heading."""
    heading = wrapped(state[..., 1] + noise * 0.03 * rng.normal(size=state.shape[:-1]))
    north = state[..., 0] + 0.3 * np.sin(heading) + noise * 0.03 * rng.normal(size=heading.shape)
    return np.stack([north, heading], axis=-1)


truth = np.array([3.0, np.pi - 0.02])
side = rng.choice([1, -1], count, p=[0.8, 0.2])
particles = np.c_[side * rng.normal(3, 0.5, count), wrapped(rng.normal(np.pi, 0.2, count))]
track = []
for _ in range(steps):
    truth, particles = move(truth, 0), move(particles, 1)
    distance, compass = abs(truth[0]) + 0.2 * rng.normal(), truth[1] + 0.5 * rng.normal()
    misfit = (abs(particles[:, 0]) - distance) / 0.2, wrapped(particles[:, 1] - compass) / 0.5
    weights = np.exp(-0.5 * np.square(misfit).sum(axis=0))
    mode = gpukde.mode(particles, weights=weights, period=(None, 2 * np.pi), bandwidth=(0.1, 0.05))
    track.append([truth, mode, np.average(particles, axis=0, weights=weights)])
    particles = particles[rng.choice(count, count, p=weights / weights.sum())]

truths, *estimates = np.swapaxes(track, 0, 1)
_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for name, estimate in zip(("mode", "weighted mean"), estimates, strict=True):
    north, heading = estimate[:, 0] - truths[:, 0], wrapped(estimate[:, 1] - truths[:, 1])
    print(f"{name}: off by {abs(north).mean():.2f} m and {abs(heading).mean():.2f} rad on average")
    left.plot(abs(north), label=name)
    right.plot(abs(heading))
left.set(xlabel="step", ylabel="error in position (m)")
right.set(xlabel="step", ylabel="error in heading (rad)")
left.legend()
plt.savefig("particle_filter.png")
