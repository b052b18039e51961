"""Builds the buffers of Arrow columns without a Python call per row."""

from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset

import numpy as np

from .bits cimport count_bits, lowest_bit
from .prefetch cimport prefetch
from .workspace cimport address

cdef enum:
    AHEAD = 16
    TEXT_OFFSET = 56  # about where a str keeps its characters
    LONGEST_NUMBER = 10


cdef inline void copy_text(char* target, const char* text, Py_ssize_t length) noexcept:
    """Two overlapping copies of a fixed size cover most names, and cost far less than a call."""
    if 8 <= length <= 16:
        memcpy(target, text, 8)
        memcpy(target + length - 8, text + length - 8, 8)
    elif 4 <= length < 8:
        memcpy(target, text, 4)
        memcpy(target + length - 4, text + length - 4, 4)
    else:
        memcpy(target, text, length)


cdef inline int32_t write_number(char* target, int32_t number) noexcept:
    cdef int32_t digits = 1, rest = number, at
    while rest >= 10:
        rest, digits = rest // 10, digits + 1
    for at in range(digits - 1, -1, -1):
        target[at], number = 48 + number % 10, number // 10
    return digits


def text_buffers(texts, rows, numbers=None):
    """Validity if needed, offsets and bytes for `texts[rows]`, each followed by its number unless that is negative.

    `texts` is an object array of str or None. `rows` and `numbers` are int32 arrays, and the rows are in range.
    """
    cdef Py_ssize_t size = len(rows), i, length = 0, total = 0, room = 32 * size + 64
    validity, data = np.empty(size // 8 + 1, np.uint8), np.empty(room, np.uint8)
    offsets = np.empty(size + 1, np.int32)
    cdef PyObject** objects = <PyObject**>address(texts)
    cdef int32_t* row = <int32_t*>address(rows)
    cdef int32_t* suffix = <int32_t*>address(numbers) if numbers is not None else NULL
    cdef uint8_t* valid = <uint8_t*>address(validity)
    cdef int32_t* offset = <int32_t*>address(offsets)
    cdef char* target = <char*>address(data)
    cdef bint has_nulls = False
    cdef PyObject* last = NULL
    cdef const char* text = NULL
    memset(valid, 255, size // 8 + 1)
    for i in range(size):
        offset[i] = total
        if i + 2 * AHEAD < size:
            prefetch(&objects[row[i + 2 * AHEAD]])
            prefetch(objects[row[i + AHEAD]])
            prefetch(<char*>objects[row[i + AHEAD]] + TEXT_OFFSET)
        if objects[row[i]] == <PyObject*>None:
            valid[i >> 3] &= ~(1 << (i & 7))
            has_nulls = True
            continue
        if objects[row[i]] != last:
            last = objects[row[i]]
            text = PyUnicode_AsUTF8AndSize(<object>last, &length)
        if total + length + LONGEST_NUMBER > room:
            room = 2 * (total + length + LONGEST_NUMBER)
            if room > 0xffffffff:
                raise OverflowError("a column of the plan exceeds 2 GiB")
            data = np.concatenate((data[:total], np.empty(room - total, np.uint8)))
            target = <char*>address(data)
        copy_text(target + total, text, length)
        total += length
        if suffix and suffix[i] >= 0:
            total += write_number(target + total, suffix[i])
    offset[size] = total
    return validity if has_nulls else None, offsets, data[:total]


def bit_lists(masks):
    """Offsets and values of a list column that holds the set bits of each of some 64-bit masks."""
    cdef Py_ssize_t size = len(masks), i
    cdef uint64_t* mask = <uint64_t*>address(masks)
    cdef uint64_t left
    offsets = np.zeros(size + 1, np.int32)
    cdef int32_t* offset = <int32_t*>address(offsets)
    for i in range(size):
        offset[i + 1] = offset[i] + count_bits(mask[i])
    values = np.empty(offset[size] + 1, np.int32)
    cdef int32_t* value = <int32_t*>address(values)
    for i in range(size):
        left = mask[i]
        while left:
            value[0], left = lowest_bit(left), left & (left - 1)
            value += 1
    return offsets, values[:offset[size]]
