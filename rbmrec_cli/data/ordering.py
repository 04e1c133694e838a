"""Sorting, hashing and counting many interactions at once."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from rbmrec_cli.data.csr import Array

_RUN = 1 << 15  # interactions that fit the processor's cache
_THREADS = 2  # as many as reading takes


def order_by(*keys: Array) -> Array:
    """The stable order by the first key, then the second, and so on. Keys lie in [0, 2³¹).

    One sort takes as many of their leading bits as fit an integer beside the index. The few
    interactions that those leave tied are then sorted by the rest.
    """
    count = len(keys[0])
    index_bits = count.bit_length()
    packed, room, rest = np.arange(count), 63 - index_bits, []
    for key in keys if count else ():
        offset = np.subtract(key, key.min(), dtype=np.int64)
        width = int(offset.max()).bit_length()
        if width > room:
            rest.append(offset & ((1 << (width - room)) - 1))
            offset >>= width - room
        room = max(room - width, 0)
        offset <<= index_bits + room
        packed |= offset
    packed.sort()
    order = (packed & ((1 << index_bits) - 1)).astype(np.int32)
    if rest:
        packed >>= index_bits
        first = np.append(True, packed[1:] != packed[:-1])
        tied = np.flatnonzero(~(first & np.append(first[1:], True)))
        among = order[tied]
        order[tied] = among[order_by(np.cumsum(first[tied]), *(key[among] for key in rest))]
    return order


def order_within(users: Array, *keys: Array) -> Array:
    """`order_by(users, *keys)` for sorted `users`, taken in runs that fit the processor's cache."""
    cuts = np.unique(np.searchsorted(users, users[::_RUN]))
    order = np.empty(len(users), np.int32)

    def sort(start: int, stop: int) -> None:
        order[start:stop] = start + order_by(*(key[start:stop] for key in (users, *keys)))

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(sort, cuts.tolist(), [*cuts[1:].tolist(), len(users)]))
    return order


def ranks(times: Array) -> Array:
    """Integers in [0, 2³¹) that are in the order of `times`, ties included."""
    first = times.min()
    if float(times.max()) - float(first) < 2**31 and (times == np.floor(times)).all():
        return (times - first).astype(np.int32)
    order = np.argsort(times)
    ordered, result = times[order], np.zeros(len(times), np.int32)
    result[order[1:]] = np.cumsum(ordered[1:] != ordered[:-1], dtype=np.int32)
    return result


def occurrences(keys: Array) -> Array:
    """How many equal keys come before each."""
    order = np.argsort(keys, kind="stable")
    ordered, result = keys[order], np.empty(len(keys), np.int64)
    result[order] = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    return result


def hashed(*columns: Array, seed: int = 0) -> Array:
    """An int64 for each row of some integer columns, by the mixing function of SplitMix64."""
    hashes = np.full(len(columns[0]), seed * 0x9E3779B97F4A7C15 % 2**64, np.uint64)
    for start in range(0, len(hashes), _RUN):
        run = hashes[start : start + _RUN]
        for column in columns:
            run += column[start : start + _RUN].astype(np.uint64)
            for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
                run ^= run >> shift
                run *= factor
            run ^= run >> 31
    return hashes.view(np.int64)


def tally(values: Array) -> tuple[Array, Array]:
    """The different values but NaN, rising, and the count of each: `np.unique` without its copy."""
    runs = np.array_split(values, len(values) // (8 * _RUN) + 1)
    with ThreadPoolExecutor(_THREADS) as pool:
        found = list(pool.map(lambda run: np.unique(run[~np.isnan(run)], return_counts=True), runs))
    levels, where = np.unique(np.concatenate([it for it, _ in found]), return_inverse=True)
    return levels, np.bincount(where, np.concatenate([it for _, it in found])).astype(np.int64)
