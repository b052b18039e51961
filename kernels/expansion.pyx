"""Measures how large Python data would be as text, in time that depends only on its size in memory.

A list that holds another twice, sixty levels deep, is small in memory and endless once it is written out.
"""

from cpython.dict cimport PyDict_Next
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_GET_ITEM, PySequence_Fast_GET_SIZE
from libc.math cimport isfinite
from libc.stdint cimport int64_t


cdef extern from "Python.h":
    int Py_EnterRecursiveCall(const char* where) except *
    void Py_LeaveRecursiveCall()
    Py_ssize_t Py_REFCNT(PyObject* value)

cdef enum:
    # A shorter string counts as new each time, which is cheaper than remembering it.
    LONG_TEXT = 256

# Counts stop here, far above any limit.
cdef int64_t ENDLESS = 1LL << 60


cdef class Expansion:
    """Owns the counts of one walk, and the sizes of the parts that it may meet again.

    `unfold` turns an object of any other type into plain data.
    """

    #: What it holds, counting each part once.
    cdef readonly int64_t own_values, own_characters
    #: What writing it out in full would add to that.
    cdef readonly int64_t repeated_values, repeated_characters
    cdef readonly bint is_finite
    cdef object unfold
    cdef dict sizes

    def __init__(self, value, unfold):
        self.unfold, self.sizes, self.is_finite = unfold, {}, True
        self.add(<PyObject*> value)

    cdef int add(self, PyObject* borrowed) except -1:
        cdef bint is_shared = Py_REFCNT(borrowed) > 1
        value = <object> borrowed
        cdef type kind = type(value)
        if kind is str and len(<str> value) < LONG_TEXT:
            self.own_characters += len(<str> value)
        elif kind is float:
            self.is_finite &= isfinite(value)
        elif not (kind is int or kind is bool or value is None):
            return self.add_shared(value) if is_shared else self.add_parts(value)
        self.own_values += 1
        return 0

    cdef int add_key(self, key) except -1:
        if isinstance(key, str):
            if len(key) >= LONG_TEXT:
                return self.add_shared(key)
            self.own_characters += len(key)
        return 0

    cdef int add_shared(self, value) except -1:
        cdef int64_t values, characters
        identity = <size_t> <PyObject*> value
        known = self.sizes.get(identity)
        if known is None:
            values, characters = self.all_values(), self.all_characters()
            self.add_parts(value)
            # Holding the value keeps its address from being used again.
            self.sizes[identity] = self.all_values() - values, self.all_characters() - characters, value
        else:
            values, characters, _ = known
            self.own_values += 1
            self.repeated_values = min(self.repeated_values + values - 1, ENDLESS)
            self.repeated_characters = min(self.repeated_characters + characters, ENDLESS)
        return 0

    cdef inline int64_t all_values(self) noexcept:
        return self.own_values + self.repeated_values

    cdef inline int64_t all_characters(self) noexcept:
        return self.own_characters + self.repeated_characters

    cdef int add_parts(self, value) except -1:
        cdef Py_ssize_t at = 0
        cdef PyObject* key
        cdef PyObject* item
        self.own_values += 1
        Py_EnterRecursiveCall("")
        try:
            if isinstance(value, dict):
                while PyDict_Next(value, &at, &key, &item):
                    self.add_key(<object> key)
                    self.add(item)
            elif isinstance(value, (list, tuple)):
                while at < PySequence_Fast_GET_SIZE(value):
                    self.add(PySequence_Fast_GET_ITEM(value, at))
                    at += 1
            elif isinstance(value, (str, bytes)):
                self.own_characters += len(value)
            else:
                plain = self.unfold(value)
                self.add(<PyObject*> plain)
        finally:
            Py_LeaveRecursiveCall()
        return 0
