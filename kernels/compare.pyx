"""Compares arrays by their bytes and objects by their identity, at the speed of reading them."""

from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcmp

import numpy as np

from .state cimport mix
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


def first_equal_rows(const int64_t[:, ::1] cells):
    """For each row, the index of the first row that equals it."""
    cdef Py_ssize_t size = cells.shape[0], width = cells.shape[1], row, column, slot
    cdef Py_ssize_t slots = 2 << (<object>size).bit_length()
    firsts = np.empty(size, np.intp)
    cdef Py_ssize_t[::1] found = firsts, table = np.full(slots, -1, np.intp)
    cdef uint64_t digest
    for row in range(size):
        digest = 0
        for column in range(width):
            digest = mix(digest, cells[row, column])
        slot = digest & (slots - 1)
        while table[slot] >= 0 and memcmp(&cells[table[slot], 0], &cells[row, 0], width * sizeof(int64_t)):
            slot = (slot + 1) & (slots - 1)
        if table[slot] < 0:
            table[slot] = row
        found[row] = table[slot]
    return firsts


def attribute_ids(list objects, tuple names):
    """A row for each object, with the ids of some of its attributes. They must be stored, not computed."""
    ids = np.empty((len(objects), len(names)), np.int64)
    cdef int64_t[:, ::1] found = ids
    cdef Py_ssize_t row, column
    for row in range(len(objects)):
        for column in range(len(names)):
            value = getattr(objects[row], names[column])
            found[row, column] = <Py_ssize_t><PyObject*>value
    return ids
