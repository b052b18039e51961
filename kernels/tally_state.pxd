# The cached tallies that tallies.pyx keeps. They last for one call from Python.

from libc.stdint cimport int32_t, int64_t

cdef enum:
    TALLIES = 32
    DOMAIN_COUNTS = 8

cdef struct TallyKey:
    int32_t tag
    int32_t key
    int32_t mask  # the nodes whose pods count, or -1 for all
    int32_t gang  # its pods do not count; -1 for none
    int32_t only_bound  # pods that no plan binds do not count
    int32_t but_of_gang  # unless they are this gang's; -1 for none
    int32_t resource  # what `amount` adds up, or -1

# How many carriers of a tag there are under each value of a topology key.
cdef struct Tally:
    TallyKey key
    int32_t* counts
    int64_t used  # for eviction from the cache
    int64_t amount
    int32_t total
    int32_t unbound  # those of them that no plan binds
    int32_t end  # no value from here on has a carrier
    int32_t domains  # the values that the nodes of the mask have
    int32_t occupied  # the values with a carrier
    int32_t least
    int32_t at_least  # the values that have just `least`; 0 if that has to be worked out again

cdef struct DomainCount:
    int32_t key
    int32_t mask
    int32_t domains

cdef struct Tallies:
    Tally slots[TALLIES]
    int32_t size  # the slots in use
    int64_t clock
    int32_t* counts  # a row over nodes for each slot
    DomainCount domain_counts[DOMAIN_COUNTS]  # a ring
    int32_t domain_counts_made
