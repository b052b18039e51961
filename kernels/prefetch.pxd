cdef extern from *:
    """
    /* Without the empty asm, GCC finds that a function which only prefetches has no effect, and drops its calls. */
    #define GANGPACK_PREFETCH(address) do { __builtin_prefetch(address); __asm__ volatile(""); } while (0)
    """
    void prefetch "GANGPACK_PREFETCH"(const void* address) nogil
