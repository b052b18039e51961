"""Dictionary encoding of Python values."""

from libc.stdint cimport int32_t

import numpy as np


def encode(list items, known, list values):
    """The code of each item. `known` has the codes, and `values` the item of each; new items are added to both."""
    # `known` has no type, since an undo log puts a subclass of dict in its place.
    result = np.empty(len(items), np.int32)
    cdef int32_t[::1] codes = result
    cdef int32_t code = 0
    cdef Py_ssize_t i
    for i, item in enumerate(items):
        # Neighbours are mostly equal, and comparing is cheaper than hashing.
        if i == 0 or not (item is items[i - 1] or item == items[i - 1]):
            code = known.setdefault(item, len(values))
            if code == len(values):
                values.append(item)
        codes[i] = code
    return result


def look_up(list mappings, key):
    """The value that each of some dicts has for a key, or None."""
    return [(<dict?>mapping).get(key) for mapping in mappings]
