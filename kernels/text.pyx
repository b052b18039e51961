"""Builds the buffers of an Arrow string column from Python strings, without a Python call per row."""

from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

import numpy as np

from .workspace cimport address


cdef inline int32_t digits_of(int32_t number) noexcept:
    cdef int32_t digits = 1
    while number >= 10:
        number, digits = number // 10, digits + 1
    return digits


def text_buffers(texts, rows, numbers=None):
    """Validity, offsets and bytes for `texts[rows]`, each followed by its number unless that is negative.

    `texts` is an object array of str or None. `rows` and `numbers` are int32 arrays, and the rows are in range.
    """
    cdef Py_ssize_t size = len(rows), i, length = 0, total = 0
    validity, offsets = np.zeros(size // 8 + 1, np.uint8), np.empty(size + 1, np.int32)
    cdef PyObject** objects = <PyObject**>address(texts)
    cdef int32_t* row = <int32_t*>address(rows)
    cdef int32_t* suffix = <int32_t*>address(numbers) if numbers is not None else NULL
    cdef uint8_t* valid = <uint8_t*>address(validity)
    cdef int32_t* offset = <int32_t*>address(offsets)
    cdef PyObject* last = NULL
    cdef const char* text = NULL
    cdef int32_t number, at
    for i in range(size):
        offset[i] = total
        if objects[row[i]] != <PyObject*>None:
            if objects[row[i]] != last:
                last = objects[row[i]]
                PyUnicode_AsUTF8AndSize(<object>last, &length)
            valid[i >> 3] |= 1 << (i & 7)
            total += length + (digits_of(suffix[i]) if suffix and suffix[i] >= 0 else 0)
    if total > 0x7fffffff:
        raise OverflowError("a column of the plan exceeds 2 GiB")
    offset[size] = total
    data = np.empty(total + 1, np.uint8)
    cdef char* target = <char*>address(data)
    last = NULL
    for i in range(size):
        if offset[i] == offset[i + 1]:
            continue
        if objects[row[i]] != last:
            last = objects[row[i]]
            text = PyUnicode_AsUTF8AndSize(<object>last, &length)
        memcpy(target + offset[i], text, length)
        number = suffix[i] if suffix else 0
        for at in range(offset[i + 1] - 1, offset[i] + length - 1, -1):
            target[at], number = 48 + number % 10, number // 10
    return validity, offsets, data
