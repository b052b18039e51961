"""Finds what has changed in a large array, at the speed of reading it."""

from libc.string cimport memcmp

import numpy as np

from .workspace cimport address

cdef enum:
    BLOCK = 256  # items that are passed over at once if all are equal


def changed_items(left, right):
    """The flat indexes at which two contiguous arrays hold different bytes. Objects are compared by identity."""
    if left.shape != right.shape or left.dtype != right.dtype:
        raise ValueError("the arrays differ in shape or type")
    cdef Py_ssize_t size = left.size, width = left.itemsize, count = 0, first = 0, end, i
    cdef char* a = <char*>address(left)
    cdef char* b = <char*>address(right)
    cdef Py_ssize_t[::1] found = None
    indexes = np.empty(0, np.intp)
    while first < size:
        end = min(first + BLOCK, size)
        if memcmp(a + first * width, b + first * width, (end - first) * width):
            if found is None:
                found = indexes = np.empty(size - first, np.intp)
            for i in range(first, end):
                found[count] = i
                count += memcmp(a + i * width, b + i * width, width) != 0
        first = end
    return indexes[:count]
