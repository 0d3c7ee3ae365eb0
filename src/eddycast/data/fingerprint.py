"""A short name for some numbers, by which a resumed job knows that its inputs are the same."""

import hashlib

import jax
import numpy as np


def fingerprint(tree: object) -> str:
    """Of the arrays and numbers among the leaves of a JAX tree."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        array = np.asarray(leaf, order="C")
        if array.dtype.kind != "O":
            digest.update(repr((array.shape, array.dtype.str)).encode())
            digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()[:16]
