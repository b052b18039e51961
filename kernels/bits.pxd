cdef extern from *:
    int count_bits "__builtin_popcountll"(unsigned long long bits) nogil
    int lowest_bit "__builtin_ctzll"(unsigned long long bits) nogil
