"""A bounded cache of how a tag's pods lie over the values of a topology key. The ledger keeps it up to date."""

from libc.stdint cimport int64_t
from libc.string cimport memcmp, memset

from .records cimport GPU, SHARE, Request
from .state cimport value_at
from .tally_state cimport DOMAIN_COUNTS, TALLIES, DomainCount, Tally, TallyKey
from .vector cimport smallest_from


cdef int32_t count_domains(State* s, int32_t key, int32_t mask) noexcept nogil:
    cdef int32_t* seen = s.scratch.node_counts
    cdef int32_t i, node, value, domains = 0
    for i in range(min(s.tallies.domain_counts_made, DOMAIN_COUNTS)):
        if s.tallies.domain_counts[i].key == key and s.tallies.domain_counts[i].mask == mask:
            return s.tallies.domain_counts[i].domains
    memset(seen, 0, s.nodes * sizeof(int32_t))
    for node in range(s.nodes):
        value = value_at(s, key, node)
        if value >= 0 and s.masks[mask * s.stride + node] and not seen[value]:
            seen[value] = True
            domains += 1
    s.tallies.domain_counts[s.tallies.domain_counts_made % DOMAIN_COUNTS] = DomainCount(key, mask, domains)
    s.tallies.domain_counts_made += 1
    return domains


cdef inline int64_t amount_of(State* s, Request* request, int32_t resource) noexcept nogil:
    """As quota counts it."""
    cdef int32_t i
    if resource == GPU:
        return request.thousandths
    for i in range(request.first, request.first + request.count):
        if s.needs[i].index == resource:
            return s.needs[i].amount
    return 0


cdef inline void add_pod(State* s, Tally* tally, Pod* pod, int32_t sign) noexcept nogil:
    cdef int32_t value = value_at(s, tally.key.key, pod.node), before, after
    if value < 0 or 0 <= tally.key.gang == pod.gang:
        return
    if tally.key.mask >= 0 and not s.masks[tally.key.mask * s.stride + pod.node]:
        return
    if is_unbound(pod):
        if tally.key.only_bound and (pod.gang != tally.key.but_of_gang or pod.state == LEAVING):
            return
        tally.unbound += sign
    before = tally.counts[value]
    after = tally.counts[value] = before + sign
    tally.total += sign
    if tally.key.resource >= 0:
        tally.amount += sign * amount_of(s, &s.requests[pod.request], tally.key.resource)
    tally.occupied += (after > 0) - (before > 0)
    tally.end = max(tally.end, value + 1)
    if tally.at_least and after < tally.least:
        tally.least, tally.at_least = after, 1
    elif tally.at_least:
        tally.at_least += (after == tally.least) - (before == tally.least)


cdef void tally_pod(State* s, Pod* pod, int32_t sign) noexcept nogil:
    """A pod has come to its node (1), or is about to leave it (-1)."""
    cdef int32_t mark, slot
    for mark in range(pod.first_mark, pod.first_mark + pod.marks):
        for slot in range(s.tallies.size):
            if s.tallies.slots[slot].key.tag == s.marks[mark].tag:
                add_pod(s, &s.tallies.slots[slot], pod, sign)


cdef void recount(State* s, int32_t slot, TallyKey key) noexcept nogil:
    cdef Tally* tally = &s.tallies.slots[slot]
    cdef int32_t mark = s.tags[key.tag].head
    tally.key, tally.counts = key, &s.tallies.counts[slot * s.stride]
    tally.amount = tally.total = tally.unbound = tally.end = tally.occupied = tally.at_least = 0
    tally.domains = count_domains(s, key.key, key.mask) if key.mask >= 0 else 0
    memset(tally.counts, 0, s.nodes * sizeof(int32_t))
    while mark >= 0:
        add_pod(s, tally, &s.pods[s.marks[mark].pod], 1)
        mark = s.marks[mark].next


cdef Tally* tally_for(State* s, TallyKey key) noexcept nogil:
    cdef Tally* slots = s.tallies.slots
    cdef int32_t slot = 0, oldest = 0
    while slot < s.tallies.size and memcmp(&slots[slot].key, &key, sizeof(TallyKey)):
        if slots[slot].used < slots[oldest].used:
            oldest = slot
        slot += 1
    if slot == s.tallies.size:
        if slot == TALLIES:
            slot = oldest
        else:
            s.tallies.size += 1
        recount(s, slot, key)
    s.tallies.clock += 1
    slots[slot].used = s.tallies.clock
    return &slots[slot]


cdef int32_t emptiest_domain(Tally* tally) noexcept nogil:
    cdef int32_t value
    if not tally.at_least and tally.occupied < tally.domains:
        tally.least, tally.at_least = 0, tally.domains - tally.occupied
    elif not tally.at_least:
        tally.least = smallest_from(tally.counts, 1, tally.end)
        for value in range(tally.end):
            tally.at_least += tally.counts[value] == tally.least
    return tally.least


cdef inline Census census(Rule* rule, Tally* tally) noexcept nogil:
    cdef bint has_least = rule.kind == SPREAD and tally.domains >= max(1, rule.min_domains)
    return Census(counts=tally.counts, total=tally.total, least=emptiest_domain(tally) if has_least else 0)


cdef Survey survey(State* s, Rule* rule) noexcept nogil:
    """It takes up to two slots, and stays valid until the others have all been asked for since."""
    cdef bint between_gangs = rule.kind == AVOID_OTHER_GANGS or rule.kind == PREFER_OTHER_GANGS
    between_gangs |= rule.kind == SHARE and not rule.own
    cdef TallyKey key = TallyKey(
        tag=rule.tag, key=rule.key, mask=rule.mask, gang=s.turn.gang if between_gangs else -1, only_bound=False,
        but_of_gang=-1, resource=rule.resource if rule.kind == LIMIT else -1,
    )
    cdef Tally* tally = tally_for(s, key)
    cdef Survey found = Survey(
        rule=rule, pods=census(rule, tally), with_promised=Census(NULL, 0, 0), exempt=NULL, closed=NULL
    )
    if rule.kind == LIMIT and tally.amount > rule.limit:
        found.closed = &s.masks[rule.mask * s.stride]
    elif tally.unbound and depends_on_order(rule):
        key.only_bound = True
        # The pods that one gang is promised are bound together, so they count for each other.
        key.but_of_gang = s.turn.gang if s.turn.placing >= NOMINATED else -1
        found.with_promised = found.pods
        found.pods = census(rule, tally_for(s, key))
    elif rule.exempt >= 0 and s.tags[rule.exempt].size:
        key.tag = rule.exempt
        tally = tally_for(s, key)
        found.exempt = tally.counts
        found.pods.total -= tally.total
    return found
