"""Geographic vectors, whose dot products fall with distance at several scales."""

import numpy as np

from stereostore.data import EARTH_KM

SCALES_KM = (0.5, 4.0, 32.0, 256.0)
"""About a street, a district, a city and a region."""
WAVES = 16
"""Random frequencies at each scale. A dot product's error falls with their root."""


def geographic_vectors(points: np.ndarray, seed: int) -> np.ndarray:
    """(places, scales × 2 × WAVES) random Fourier features (Rahimi and Recht 2007); zero for a missing place.

    Within one scale's block, a dot product estimates exp(-distance² / 2 scale²). The waves run through
    space and not along latitude and longitude, so the date line and the poles are like anywhere else.
    """
    waves = np.random.default_rng(seed).normal(size=(len(SCALES_KM), 3, WAVES))
    blocks = []
    for scale, directions in zip(SCALES_KM, waves, strict=True):
        phases = points.astype(np.float64) @ directions * (EARTH_KM / scale)
        blocks += [np.cos(phases).astype(np.float32), np.sin(phases).astype(np.float32)]
    return np.hstack(blocks) * (points.any(axis=1, keepdims=True) / np.float32(np.sqrt(WAVES)))
