"""The loops over all nodes or all domains of a level. Each is compiled for several instruction sets."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint8_t

from .state cimport NONE_FITS
from .view_state cimport BRIEF_LIMIT

cdef extern from *:
    """
    #include <string.h>
    #if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
    #define GANGPACK_CLONES __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"))) void
    #elif defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
    #define GANGPACK_CLONES __attribute__((target_clones("avx2", "default"))) void
    #else
    #define GANGPACK_CLONES void
    #endif
    static inline double gangpack_as_double(long long bits) { double d; memcpy(&d, &bits, 8); return d; }
    static inline long long gangpack_as_bits(double d) { long long bits; memcpy(&bits, &d, 8); return bits; }
    """
    # The attribute rides on the return type, as Cython has no syntax for it. So these functions return nothing.
    ctypedef void cloned "GANGPACK_CLONES"
    double as_double "gangpack_as_double"(long long bits) nogil
    long long as_bits "gangpack_as_bits"(double value) nogil

cdef enum:
    CHUNK = 64
    CUT_OFF = 0xffff
    SAFE_SUM = 2048  # this many amounts add up within 64 bits


cdef inline double exactly(int64_t amount) noexcept nogil:
    # AVX2 cannot convert 64-bit integers. Amounts are below 2**52, so they fit a double's mantissa as they are.
    return as_double((amount if amount > 0 else 0) | 0x4330000000000000LL) - 4503599627370496.0


cdef cloned _start_counts(int32_t* counts, const uint8_t* mask, int32_t limit, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        counts[i] = mask[i] * limit


cdef cloned _limit_counts(int32_t* counts, const int64_t* free, double amount, Py_ssize_t size) noexcept nogil:
    # Division does not vectorise well. The reciprocal can be off by one either way, which the products correct.
    cdef double reciprocal = 1 / amount
    cdef double room, count, guess
    cdef Py_ssize_t i
    for i in range(size):
        room = exactly(free[i])
        count = counts[i]
        guess = room * reciprocal + 0.5
        guess = <int32_t>(guess if guess < count else count)
        counts[i] = <int32_t>(guess - 1 if guess * amount > room else guess)


cdef cloned _headroom(const int32_t* counts, const int64_t* free, Py_ssize_t size, int64_t* least) noexcept nogil:
    # Positive doubles order like their bits, and an integer minimum vectorises without fast maths.
    cdef int64_t best = as_bits(1e300)
    cdef int64_t each
    cdef Py_ssize_t i
    for i in range(size):
        each = as_bits((exactly(free[i]) + (0.0 if counts[i] else 1.0)) / (counts[i] + 1e-200))
        best = each if each < best else best
    least[0] = best


cdef cloned _sum_children(int32_t* counts, const int32_t* first_child, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    cdef Py_ssize_t domain, child
    cdef int32_t total
    for domain in range(first, end):
        total = 0
        for child in range(first_child[domain], first_child[domain + 1]):
            total += counts[child]
        counts[domain] = total


cdef cloned _largest(const int32_t* counts, Py_ssize_t size, int32_t* result) noexcept nogil:
    cdef int32_t best = 0
    cdef Py_ssize_t i
    for i in range(size):
        best = counts[i] if counts[i] > best else best
    result[0] = best


cdef cloned _sum_counts(const int32_t* counts, Py_ssize_t size, int32_t* result) noexcept nogil:
    cdef int32_t total = 0
    cdef Py_ssize_t i
    for i in range(size):
        total += counts[i]
    result[0] = total


cdef cloned _largest_amount(const int64_t* free, const uint8_t* mask, Py_ssize_t size, int64_t* result) noexcept nogil:
    cdef int64_t best = 0, each
    cdef Py_ssize_t i
    for i in range(size):
        each = free[i] & -<int64_t>mask[i]
        best = each if each > best else best
    result[0] = best


cdef cloned _least_excess(const int32_t* counts, uint32_t need, Py_ssize_t size, uint32_t* result) noexcept nogil:
    # Counts below the need wrap around to huge excesses, which saves a comparison.
    cdef uint32_t best = 0xffffffffU
    cdef uint32_t excess
    cdef Py_ssize_t i
    for i in range(size):
        excess = <uint32_t>counts[i] - need
        best = excess if excess < best else best
    result[0] = best


cdef inline uint32_t tightness(int32_t count, int32_t gpus, uint32_t need) noexcept nogil:
    """Both criteria in one number, each cut off at 16 bits. Counts below the need wrap around to the limit."""
    cdef uint32_t excess = <uint32_t>count - need
    return (excess if excess < CUT_OFF else CUT_OFF) << 16 | <uint32_t>(gpus if gpus < CUT_OFF else CUT_OFF)


cdef cloned _tightest(
    const int32_t* counts, const int32_t* gpus, uint32_t need, Py_ssize_t size, int32_t* result
) noexcept nogil:
    cdef uint32_t best = 0xffffffffU
    cdef uint32_t least, each
    cdef Py_ssize_t chunk = 0, winner = 0, i
    while chunk < size:
        least = 0xffffffffU
        for i in range(chunk, min(chunk + 2 * CHUNK, size)):
            each = tightness(counts[i], gpus[i], need)
            least = each if each < least else least
        if least < best:
            best, winner = least, chunk
        chunk += 2 * CHUNK
    least = 0xffffffffU
    for i in range(winner, min(winner + 2 * CHUNK, size)):
        each = <uint32_t>i | -<uint32_t>(tightness(counts[i], gpus[i], need) != best)
        least = each if each < least else least
    result[0] = -1 if best >> 16 == CUT_OFF or best & CUT_OFF == CUT_OFF else <int32_t>least


cdef cloned _tightest_brief(
    const uint8_t* counts, const uint8_t* gpus, uint8_t need, Py_ssize_t size, int32_t* result
) noexcept nogil:
    cdef uint8_t excess = 255, fewest = 255, count, least, each
    cdef Py_ssize_t chunk = 0, winner = 0, i
    for i in range(size):
        each = counts[i] - need
        excess = each if each < excess else excess
    if excess + need >= BRIEF_LIMIT:
        result[0] = UNDECIDED if excess + need == BRIEF_LIMIT else -1
        return
    count = excess + need
    while chunk < size:
        least = 255
        for i in range(chunk, min(chunk + 4 * CHUNK, size)):
            each = gpus[i] | <uint8_t>-(counts[i] != count)
            least = each if each < least else least
        if least < fewest:
            fewest, winner = least, chunk
        chunk += 4 * CHUNK
    if fewest == BRIEF_LIMIT:
        result[0] = UNDECIDED
        return
    while winner + CHUNK // 2 <= size:
        least = 0
        for i in range(winner, winner + CHUNK // 2):
            least |= (counts[i] == count) & (gpus[i] == fewest)
        if least:
            break
        winner += CHUNK // 2
    while (counts[winner] ^ count) | (gpus[winner] ^ fewest):
        winner += 1
    result[0] = winner


cdef inline uint32_t taken_whole(int32_t count, int32_t whole, int32_t need) noexcept nogil:
    """The pods that have to go on whole nodes. Counts below the need give the most there is."""
    cdef int32_t others = count - whole if count > whole else 0
    return <uint32_t>(need - others if need > others else 0) | -<uint32_t>(count < need)


cdef cloned _keep_least_breaking(
    int32_t* kept, const int32_t* counts, const int32_t* whole, int32_t need, Py_ssize_t size
) noexcept nogil:
    cdef uint32_t least = 0xffffffffU
    cdef uint32_t each
    cdef Py_ssize_t i
    for i in range(size):
        each = taken_whole(counts[i], whole[i], need)
        least = each if each < least else least
    for i in range(size):
        kept[i] = counts[i] & -<int32_t>(taken_whole(counts[i], whole[i], need) == least)


cdef cloned _total_free(const int64_t* free, const uint8_t* mask, Py_ssize_t size, int64_t* result) noexcept nogil:
    cdef int64_t total = 0
    cdef Py_ssize_t i
    for i in range(size):
        total += (free[i] if free[i] > 0 else 0) & -<int64_t>mask[i]
    result[0] = total


cdef cloned _least_of(
    int64_t* least, const int64_t* plain, const int64_t* priced, int64_t price, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        least[i] = plain[i] if plain[i] < priced[i] + price else priced[i] + price


cdef cloned _find_equal(
    const int32_t* counts, int32_t value, Py_ssize_t first, Py_ssize_t end, int32_t* result
) noexcept nogil:
    cdef int32_t found
    cdef Py_ssize_t i
    while first + CHUNK <= end and counts[first] != value:
        found = 0
        for i in range(CHUNK):
            found |= counts[first + i] == value
        if found:
            break
        first += CHUNK
    while first < end and counts[first] != value:
        first += 1
    result[0] = first


cdef void start_counts(int32_t* counts, const uint8_t* mask, int32_t limit, int32_t size) noexcept nogil:
    _start_counts(counts, mask, limit, size)


cdef void limit_counts(int32_t* counts, const int64_t* free, int64_t amount, int32_t size) noexcept nogil:
    """Lower each count to how often the amount goes into what is free."""
    _limit_counts(counts, free, amount, size)


cdef double headroom(const int32_t* counts, const int64_t* free, int32_t size) noexcept nogil:
    """The most that each pod could ask for without changing any count, to within rounding."""
    cdef int64_t least
    _headroom(counts, free, size, &least)
    return as_double(least)


cdef void gather(int32_t* target, const int32_t* source, const int32_t* order, int32_t size) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        target[i] = source[order[i]]


cdef void sum_children(int32_t* counts, const int32_t* first_child, int32_t first, int32_t end) noexcept nogil:
    _sum_children(counts, first_child, first, end)


cdef int32_t largest(const int32_t* counts, int32_t size) noexcept nogil:
    cdef int32_t result
    _largest(counts, size, &result)
    return result


cdef int32_t sum_counts(const int32_t* counts, int32_t size) noexcept nogil:
    cdef int32_t result
    _sum_counts(counts, size, &result)
    return result


cdef int64_t largest_amount(const int64_t* free, const uint8_t* mask, int32_t size) noexcept nogil:
    cdef int64_t result
    _largest_amount(free, mask, size, &result)
    return result


cdef int32_t smallest_from(const int32_t* counts, int32_t need, int32_t size) noexcept nogil:
    """The smallest count that is at least the need, or NONE_FITS."""
    cdef uint32_t excess
    _least_excess(counts, need, size, &excess)
    return NONE_FITS if excess >= <uint32_t>NONE_FITS else need + <int32_t>excess


cdef int32_t tightest_index(const int32_t* counts, const int32_t* gpus, int32_t need, int32_t size) noexcept nogil:
    """Of the counts that meet the need: the smallest, then the one with fewest GPUs, then the first. Or -1."""
    cdef int32_t index, i, count
    _tightest(counts, gpus, need, size, &index)
    if index >= 0:
        return index
    # None meets the need, or the numbers were cut off.
    count = smallest_from(counts, need, size)
    if count == NONE_FITS:
        return -1
    for i in range(size):
        if counts[i] == count and (index < 0 or gpus[i] < gpus[index]):
            index = i
    return index


cdef int32_t tightest_brief(const uint8_t* counts, const uint8_t* gpus, int32_t need, int32_t size) noexcept nogil:
    """The same on a view's brief counts. UNDECIDED if that depends on what they have cut off."""
    cdef int32_t index = UNDECIDED
    if need < BRIEF_LIMIT:
        _tightest_brief(counts, gpus, need, size, &index)
    return index


cdef void keep_least_breaking(
    int32_t* kept, const int32_t* counts, const int32_t* whole, int32_t need, int32_t size
) noexcept nogil:
    """Copy the counts that meet the need with the fewest pods on whole nodes, and 0 for all others."""
    _keep_least_breaking(kept, counts, whole, need, size)


cdef int128_t total_free(const int64_t* free, const uint8_t* mask, int32_t size) noexcept nogil:
    cdef int128_t total = 0
    cdef int64_t part
    cdef int32_t first = 0
    while first < size:
        _total_free(&free[first], &mask[first], min(size - first, SAFE_SUM), &part)
        total, first = total + part, first + SAFE_SUM
    return total


cdef void least_of(
    int64_t* least, const int64_t* plain, const int64_t* priced, int64_t price, int32_t size
) noexcept nogil:
    """At each index, the lesser of `plain` and `priced` plus the price."""
    _least_of(least, plain, priced, price, size)


cdef int32_t find_equal(const int32_t* counts, int32_t value, int32_t first, int32_t end) noexcept nogil:
    """The first index from `first` on that holds the value, or `end`."""
    cdef int32_t index
    _find_equal(counts, value, first, end, &index)
    return index
