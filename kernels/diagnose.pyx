"""Why an attempt failed: the first reason that holds, with the numbers for its message."""

from libc.stdint cimport int64_t

from .attempt cimport would_fit
from .cards cimport free_shares, is_fraction
from .hard_limits cimport is_past_hard_limit
from .leaf cimport Scope, enter
from .parts cimport is_needed, main_leaf, pods_needed
from .quota cimport available, most_available, overdrawn, pledge, short_quota, use_quota
from .records cimport (
    CAPACITY, EVERY_NODE, FRAGMENTATION, GPU, HAS_LEVELS, HAS_RULES, ONE_GPU, POD_RULES, QUOTA, SEARCH_LIMIT, SELECTORS,
    TOPOLOGY, Fit, Gang, Need, QuotaNode, Request,
)
from .rules cimport counts_under_rules, one_per_node, room_together
from .scarcity cimport excluded_node, record_scarce
from .shared_needs cimport is_mounted
from .state cimport fit_of, is_leaf, lacking, level_of, required_level
from .tree cimport Range, below
from .turn_state cimport NO_LEVELS, NO_QUOTA, NO_RULES
from .vector cimport largest
from .view_state cimport EMPTY, FREE, ViewKey, int128_t
from .views cimport counts_for, free_totals, plain_counts


cdef inline bint record(
    State* s, Outcome* outcome, int32_t reason, int32_t part, int32_t subject, double have, double need
) noexcept nogil:
    outcome.reason, outcome.part, outcome.subject = reason, part - s.turn.root, subject
    outcome.have, outcome.need = have, need
    outcome.scarce = -1
    outcome.each = outcome.total = outcome.largest = 0
    outcome.has_full_quota = False
    return True


cdef inline int32_t need_of(State* s, int32_t part) noexcept nogil:
    return pods_needed(s, part) if is_needed(s, part) else 0


cdef int32_t tightest_ceiling(State* s, int32_t index) noexcept nogil:
    """The quota node, or one above it if all that it has of its own is a ceiling that it has not reached."""
    cdef QuotaNode* quota_node = &s.quota_nodes[index]
    if (
        quota_node.parent < 0 or quota_node.borrow or quota_node.local_quota
        or available(s, index) == quota_node.quota - quota_node.used
    ):
        return index
    return tightest_ceiling(s, quota_node.parent)


cdef inline double unit_of(State* s, int32_t quota_node) noexcept nogil:
    """Outcomes count GPUs, where quota nodes count thousandths of one."""
    return 1000 if s.quota_nodes[quota_node].resource == GPU else 1


cdef double quota_left(State* s, int32_t quota_node) noexcept nogil:
    return max(0, available(s, quota_node)) / unit_of(s, quota_node)


cdef inline bint record_quota(State* s, Outcome* outcome, int32_t quota_node, int64_t need) noexcept nogil:
    cdef double unit = unit_of(s, quota_node)
    record(s, outcome, QUOTA, s.turn.root, tightest_ceiling(s, quota_node), quota_left(s, quota_node), need / unit)
    outcome.scarce = quota_node
    return True


cdef bint lacks_quota(State* s, Outcome* outcome) noexcept nogil:
    cdef int32_t quota_node = short_quota(s)
    cdef int64_t need
    if quota_node < 0:
        return False
    pledge(s, 1)
    need = s.quota_nodes[quota_node].own
    pledge(s, -1)
    need -= s.quota_nodes[quota_node].own
    outcome.never = need > most_available(s, quota_node)
    record_quota(s, outcome, quota_node, need)
    outcome.has_full_quota = s.header.reservations and could_fill_nodes(s, most_available(s, quota_node) / <double>need)
    return True


cdef bint could_fill_nodes(State* s, double gangs) noexcept nogil:
    """Whether so many gangs like the current one would leave no room for another pod, on nodes that were empty."""
    cdef int32_t leaf = main_leaf(s, s.turn.root)
    cdef Fit* fit = fit_of(s, leaf)
    return gangs * pods_needed(s, leaf) + 0.5 >= plain_counts(s, EMPTY, fit.base_mask, fit.request)[0]


cdef bint lacks_floor(State* s, Outcome* outcome) noexcept nogil:
    """Whether the gang's minimum resources are beyond its quota or what the cluster has free."""
    cdef Gang* gang = &s.gangs[s.turn.gang]
    cdef int32_t i, quota_node = -1
    cdef int64_t need = 0
    cdef int128_t* free
    if gang.floor < 0 or s.parts[s.turn.root].have:
        return False
    if gang.floor_charge >= 0:
        use_quota(s, gang.floor_charge, 1)
        quota_node = overdrawn(s, gang.floor_charge)
        need = s.quota_nodes[quota_node].own if quota_node >= 0 else 0
        use_quota(s, gang.floor_charge, -1)
    if quota_node >= 0:
        return record_quota(s, outcome, quota_node, need - s.quota_nodes[quota_node].own)
    free = free_totals(s, EVERY_NODE)
    for i in range(s.requests[gang.floor].first, s.requests[gang.floor].first + s.requests[gang.floor].count):
        if free[s.needs[i].index] < s.needs[i].amount:
            return record(
                s, outcome, CAPACITY, s.turn.root, s.needs[i].index, free[s.needs[i].index], s.needs[i].amount
            )
    return False


cdef int32_t oversized_part(State* s, bint on_any_node) noexcept nogil:
    """A part, as far inside as can be, that is too large for its own nodes or for all, even if they were empty."""
    cdef int32_t part, need
    cdef Fit* fit
    for part in range(s.parts[s.turn.root].end - 1, s.turn.root - 1, -1):
        fit, need = fit_of(s, part), need_of(s, part)
        if need and plain_counts(s, EMPTY, EVERY_NODE if on_any_node else fit.base_mask, fit.request)[0] < need:
            return part
    return -1


cdef bint never_fits(State* s, Outcome* outcome) noexcept nogil:
    cdef int32_t part = oversized_part(s, False), too_large, holds
    cdef Fit* fit
    if part < 0:
        return False
    outcome.never = True
    too_large = oversized_part(s, True)
    if too_large >= 0:
        fit = fit_of(s, too_large)
        holds = plain_counts(s, EMPTY, EVERY_NODE, fit.request)[0]
        record(s, outcome, CAPACITY, too_large, -1, holds, need_of(s, too_large))
        record_scarce(s, outcome, s.allocatable, EVERY_NODE, fit.request)
    else:
        fit = fit_of(s, part)
        holds = plain_counts(s, EMPTY, fit.base_mask, fit.request)[0]
        record(s, outcome, SELECTORS, part, excluded_node(s, fit.base_mask, fit.request), holds, need_of(s, part))
    return True


cdef double joint_demand(State* s, int32_t resource, int32_t mask) noexcept nogil:
    """What the needed leaves that are confined to the mask ask of a resource."""
    cdef double demand = 0
    cdef int32_t part, i
    cdef Request* request
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if is_leaf(s, part) and (mask == EVERY_NODE or fit_of(s, part).base_mask == mask):
            request = &s.requests[fit_of(s, part).request]
            for i in range(request.first, request.first + request.count):
                if s.needs[i].index == resource:
                    demand += <double>s.needs[i].amount * need_of(s, part)
    return demand


cdef bint is_mounted_in(State* s, int32_t claim, int32_t mask) noexcept nogil:
    cdef int32_t node
    for node in range(s.nodes):
        if s.masks[mask * s.stride + node] and is_mounted(s, claim, s.first_pod[node], -1):
            return True
    return False


cdef bint lacks_total(State* s, Outcome* outcome, int32_t part, int32_t mask) noexcept nogil:
    cdef Request* request = &s.requests[fit_of(s, part).request]
    cdef Need* need = &s.needs[request.first]
    cdef int128_t* free = free_totals(s, mask)
    cdef double demand, thousandths
    cdef int32_t i
    if is_fraction(request):
        demand = <double>request.thousandths * need_of(s, part)
        thousandths = free_shares(s, mask).total
        if thousandths < demand:
            return record(s, outcome, CAPACITY, part, GPU, thousandths / 1000, demand / 1000)
    for i in range(request.count):
        demand = <double>need[i].amount * need_of(s, part)
        if not is_leaf(s, s.turn.root):
            demand = max(demand, joint_demand(s, need[i].index, mask))
        if <double>free[need[i].index] < demand:
            return record(s, outcome, CAPACITY, part, need[i].index, free[need[i].index], demand)
    for i in range(request.count, request.count + request.shared):
        if <double>free[need[i].index] < need[i].amount and not is_mounted_in(s, need[i].claim, mask):
            return record(s, outcome, CAPACITY, part, need[i].index, free[need[i].index], need[i].amount)
    return False


cdef bint lacks_capacity(State* s, Outcome* outcome) noexcept nogil:
    cdef int32_t part
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if need_of(s, part) and lacks_total(s, outcome, part, fit_of(s, part).base_mask):
            return True
        if need_of(s, part) and part != s.turn.root and lacks_total(s, outcome, part, fit_of(s, s.turn.root).base_mask):
            return True
    return False


cdef bint fails_when(State* s, int32_t relaxed) noexcept nogil:
    """Whether the gang provably does not fit even with some rules left out."""
    cdef bint gave_up = s.turn.gave_up, fails
    s.turn.relaxed, s.turn.gave_up = relaxed, False
    fails = not would_fit(s, 0, s.header.search_limit // 4) and not s.turn.gave_up
    s.turn.relaxed, s.turn.gave_up = 0, gave_up
    return fails


cdef void record_room(State* s, Outcome* outcome, int32_t reason, int32_t relaxed) noexcept nogil:
    """Record the first needed part that is short of room on its own, else the main one."""
    cdef int32_t part, need, room, together, domain, culprit = main_leaf(s, s.turn.root)
    cdef int32_t* counts
    cdef Range span
    s.turn.relaxed = relaxed
    record(s, outcome, reason, culprit, -1, -1, pods_needed(s, s.turn.root))
    for part in range(s.parts[s.turn.root].end - 1, s.turn.root - 1, -1):
        need = need_of(s, part)
        if need == 0:
            continue
        domain, room = enter(s, part, Scope(0, -1, -1)).domain, 0
        if domain >= 0:
            counts = counts_under_rules(s, part, domain, FREE, False)
            span = below(s.turn.tree, domain, required_level(s, part))
            room = largest(&counts[span.first], span.end - span.first)
            # Those counts leave out the domains of an affinity that are too small.
            together = need if room or not is_leaf(s, part) else room_together(s, part, domain)
            room = together if together < need else room
        if room < need:
            record(s, outcome, reason, part, domain, room, need)
            break
    s.turn.relaxed = 0


cdef void record_fragments(State* s, Outcome* outcome) noexcept nogil:
    record_room(s, outcome, FRAGMENTATION, NO_LEVELS | NO_RULES)
    cdef Fit* fit = fit_of(s, s.turn.root + outcome.part)
    if outcome.have >= 0:
        record_scarce(s, outcome, s.free, fit.base_mask, fit.request)


cdef bint no_domain_is_large_enough(State* s, int32_t part) noexcept nogil:
    cdef Fit* fit = fit_of(s, part)
    cdef Range span = below(s.turn.tree, 0, required_level(s, part))
    cdef int32_t* counts = plain_counts(s, EMPTY, fit.mask, fit.request)
    return largest(&counts[span.first], span.end - span.first) < need_of(s, part)


cdef bint too_few_slices(State* s, int32_t leaf) noexcept nogil:
    cdef Fit* fit = fit_of(s, leaf)
    cdef Range span = below(s.turn.tree, 0, level_of(s, fit.slice_level[0]))
    cdef int32_t* counts = plain_counts(s, EMPTY, fit.mask, fit.request)
    cdef int32_t domain, room = 0
    for domain in range(span.first, span.end):
        room += counts[domain] - counts[domain] % fit.slice_size[0]
    return room < need_of(s, leaf)


cdef bint too_few_nodes(State* s, int32_t leaf) noexcept nogil:
    """For pods that each need a node of their own."""
    cdef Fit* fit = fit_of(s, leaf)
    return counts_for(s, ViewKey(EMPTY, s.turn.tree_index, fit.mask, fit.request, 1, [-1, -1]))[0] < need_of(s, leaf)


cdef bint is_hopeless(State* s) noexcept nogil:
    """Whether the gang would not fit an empty cluster, although each of its parts has enough nodes."""
    cdef int32_t part
    cdef Fit* fit
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        fit = fit_of(s, part)
        if fit.required and no_domain_is_large_enough(s, part):
            return True
        if is_leaf(s, part) and need_of(s, part):
            if (fit.slices and too_few_slices(s, part)) or (one_per_node(s, fit) and too_few_nodes(s, part)):
                return True
    if is_leaf(s, s.turn.root):
        return False
    return plain_counts(s, EMPTY, fit_of(s, s.turn.root).base_mask, ONE_GPU)[0] < joint_demand(s, GPU, EVERY_NODE)


cdef void diagnose(State* s, Outcome* outcome) noexcept nogil:
    cdef int32_t traits = s.gangs[s.turn.gang].traits
    cdef bint plain = not traits & (HAS_RULES | HAS_LEVELS)
    outcome.reason = outcome.never = 0
    if is_past_hard_limit(s, outcome) or lacks_quota(s, outcome) or never_fits(s, outcome) or lacks_floor(s, outcome):
        return
    outcome.never = is_hopeless(s)
    if not is_leaf(s, s.turn.root) and s.gangs[s.turn.gang].queue >= 0 and quota_alone_stops(s):
        record(s, outcome, QUOTA, s.turn.root, -1, 0, pods_needed(s, s.turn.root))
    elif (plain and not s.turn.gave_up) or fails_when(s, NO_LEVELS | NO_RULES | NO_QUOTA):
        if not lacks_capacity(s, outcome):
            record_fragments(s, outcome)
    elif traits & HAS_RULES and fails_when(s, NO_LEVELS | NO_QUOTA):
        record_room(s, outcome, POD_RULES, NO_LEVELS)
    elif s.turn.gave_up:
        record(s, outcome, SEARCH_LIMIT, s.turn.root, -1, 0, pods_needed(s, s.turn.root))
    else:
        record_room(s, outcome, TOPOLOGY if traits & HAS_LEVELS else POD_RULES, 0)


cdef bint quota_alone_stops(State* s) noexcept nogil:
    """Where it is open which pods make up the minimum, quota shows only in placing them."""
    cdef int32_t part, fixed = 0
    cdef bint fits
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if is_leaf(s, part) and is_needed(s, part):
            fixed += lacking(s, part)
    if fixed and fixed == pods_needed(s, s.turn.root):
        return False
    s.turn.relaxed = NO_QUOTA
    fits = would_fit(s, 0, s.header.search_limit // 4)
    s.turn.relaxed = 0
    return fits


cdef bint can_never_fit(State* s) noexcept nogil:
    """Whether the gang would not fit even an empty cluster, under the selected option."""
    return oversized_part(s, False) >= 0 or is_hopeless(s)
