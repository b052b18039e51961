from .state cimport State


cdef class Workspace:
    cdef State s
    cdef object arrays
    cdef dict buffers
    cdef list tree_arrays
    cdef bint resets_often

    cdef State* state(self) except NULL
    cdef int bind(self, arrays) except -1
    cdef void* scratch(self, str name, Py_ssize_t items, Py_ssize_t item_size) except NULL
    cdef int bind_tables(self, arrays) except -1
    cdef int bind_node_scratch(self) except -1
    cdef int bind_cycle_scratch(self, Py_ssize_t pods, Py_ssize_t gangs, Py_ssize_t queues) except -1


cdef void* address(array) except NULL
