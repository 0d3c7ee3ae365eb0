"""Fingerprints of short stretches, by which any part of some data can be recognised later."""

import math
from collections.abc import Iterable

import numpy as np
from jaxtyping import UInt64

from eddycast.data.trajectories import Segment, Trajectories

_MARKS = 1024
_VALUES_IN_A_MARK, _LONGEST_MARK = 32, 12


def marks_of(data: Trajectories) -> list[str]:
    """Of stretches that are evenly spaced through the data."""
    spacing, passed, marks = -(-data.snapshots // _MARKS), 0, []
    for block in data.blocks(_length(data) - 1):
        hashes = _hashes(block, _length(data))
        marks += [f"{each:016x}" for each in hashes[-passed % spacing :: spacing].tolist() if each]
        passed += len(hashes)
    return marks


def share_found(marks: Iterable[str], data: Trajectories) -> float:
    """The share of these marks that the data holds."""
    wanted = np.array([int(mark, 16) for mark in marks], np.uint64)
    found = np.zeros(len(wanted), bool)
    for block in data.blocks(_length(data) - 1):
        found |= np.isin(wanted, _hashes(block, _length(data)))
    return float(found.mean()) if len(wanted) else 0.0


def _length(data: Trajectories) -> int:
    """Long enough that rounded values do not repeat by chance."""
    return int(np.clip(-(-_VALUES_IN_A_MARK // math.prod(data.layout.shape)), 2, _LONGEST_MARK))


def _hashes(block: Segment, length: int) -> UInt64[np.ndarray, " stretch"]:
    """Zero for a stretch that hardly changes, such as a dry spell, which any data may hold."""
    values = block.values.reshape(len(block), -1).astype(np.float32)
    words = (np.nan_to_num(values) + np.float32(0)).view(np.uint32).astype(np.uint64)
    snapshots = _mixed(words @ _factors(words.shape[1]))
    stretches = np.lib.stride_tricks.sliding_window_view(snapshots, length)
    distinct = 1 + (np.diff(np.sort(stretches), axis=1) != 0).sum(axis=1)
    return _mixed(stretches @ _factors(length)) * (2 * distinct > length)


def _factors(count: int) -> UInt64[np.ndarray, " count"]:
    return _mixed(np.arange(1, count + 1, dtype=np.uint64)) | np.uint64(1)


def _mixed(words: UInt64[np.ndarray, " word"]) -> UInt64[np.ndarray, " word"]:
    """The numbers here are part of every stored model."""
    for factor in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        words = words * np.uint64(factor)
        words ^= words >> np.uint64(32)
    return words
