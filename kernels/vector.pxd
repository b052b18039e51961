from libc.stdint cimport int32_t, int64_t, uint8_t

from .view_state cimport int128_t

cdef enum:
    UNDECIDED = -2

cdef void start_counts(int32_t* counts, const uint8_t* mask, int32_t limit, int32_t size) noexcept nogil
cdef void limit_counts(int32_t* counts, const int64_t* free, int64_t amount, int32_t size) noexcept nogil
cdef double headroom(const int32_t* counts, const int64_t* free, int32_t size) noexcept nogil
cdef void gather(int32_t* target, const int32_t* source, const int32_t* order, int32_t size) noexcept nogil
cdef void sum_children(int32_t* counts, const int32_t* first_child, int32_t first, int32_t end) noexcept nogil
cdef int32_t largest(const int32_t* counts, int32_t size) noexcept nogil
cdef int32_t sum_counts(const int32_t* counts, int32_t size) noexcept nogil
cdef int64_t largest_amount(const int64_t* free, const uint8_t* mask, int32_t size) noexcept nogil
cdef int32_t tightest_index(const int32_t* counts, const int32_t* gpus, int32_t need, int32_t size) noexcept nogil
cdef int32_t tightest_brief(const uint8_t* counts, const uint8_t* gpus, int32_t need, int32_t size) noexcept nogil
cdef int32_t smallest_from(const int32_t* counts, int32_t need, int32_t size) noexcept nogil
cdef int32_t find_equal(const int32_t* counts, int32_t value, int32_t first, int32_t end) noexcept nogil
cdef void keep_least_breaking(
    int32_t* kept, const int32_t* counts, const int32_t* whole, int32_t need, int32_t size
) noexcept nogil
cdef int128_t total_free(const int64_t* free, const uint8_t* mask, int32_t size) noexcept nogil
cdef void least_of(
    int64_t* least, const int64_t* plain, const int64_t* priced, int64_t price, int32_t size
) noexcept nogil
