"""Which nodes inside a domain get the pods. Results are appended to `s.scratch.picks`; nothing moves."""

from libc.stdint cimport int64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from .state cimport NONE_FITS
from .tree cimport below, node_of
from .turn_state cimport Pick
from .vector cimport UNDECIDED, find_equal, keep_least_breaking, smallest_from, tightest_brief, tightest_index

cdef enum:
    SHORT_LIST = 32
    SUBSET_STEPS = 400
    SUBSET_DEPTH = 2048

# The search for the tightest `size` of some choices, which are sorted largest first.
cdef struct Subset:
    Choice* choices
    int64_t* sums  # of the choices before each
    int32_t count
    int32_t size
    int32_t need
    int32_t steps
    int64_t best_total
    int32_t* trying
    int32_t* best


cdef Choice describe(State* s, Room* room, int32_t domain) noexcept nogil:
    cdef Choice choice = Choice(domain, room.count[domain], room.gpus[domain], 0)
    cdef Range leaves
    cdef double total = 0
    cdef int32_t leaf
    if room.score and choice.count:
        leaves = below(s.turn.tree, domain, s.turn.tree.depth)
        for leaf in range(leaves.first, leaves.end):
            total += <double>room.count[leaf] * room.score[node_of(s.turn.tree, leaf)]
        choice.score = <int32_t>max(-2e9, min(2e9, 16 * total / choice.count))
    return choice


cdef int32_t least_room(State* s, Room* room, Range span, int32_t need) noexcept nogil:
    cdef int32_t size = span.end - span.first, domain = UNDECIDED
    cdef Choice best, other
    if size > SHORT_LIST and room.brief_count and span.end <= s.turn.tree.start[s.turn.tree.depth]:
        domain = tightest_brief(&room.brief_count[span.first], &room.brief_gpus[span.first], need, size)
    if domain == UNDECIDED:
        domain = tightest_index(&room.count[span.first], &room.gpus[span.first], need, size)
    if domain < 0:
        return -1
    if not room.score:
        return span.first + domain
    best = describe(s, room, span.first + domain)
    for domain in range(best.domain + 1, span.end):
        if room.count[domain] == best.count and room.gpus[domain] == best.gpus:
            other = describe(s, room, domain)
            if other.score > best.score:
                best = other
    return best.domain


cdef inline Room eligible_room(State* s, Room* room) noexcept nogil:
    """For the counts that have been written to `s.scratch.eligible`."""
    return Room(s.scratch.eligible, room.gpus, NULL, NULL, room.score, NULL)


cdef inline void copy_node_counts(State* s, Room* room, Range span) noexcept nogil:
    cdef int32_t first = below(s.turn.tree, span.first, s.turn.tree.depth).first
    cdef int32_t end = below(s.turn.tree, span.end - 1, s.turn.tree.depth).end
    memcpy(&s.scratch.eligible[first], &room.count[first], (end - first) * sizeof(int32_t))


cdef int32_t tightest(State* s, Room* room, Range span, int32_t need) noexcept nogil:
    """Of the span's domains that hold the need: those that break the fewest whole nodes, then the tightest. Or -1."""
    cdef int32_t domain = least_room(s, room, span, need)
    cdef Room eligible
    if domain < 0 or room.whole == NULL or room.whole[domain] <= room.count[domain] - need:
        return domain
    keep_least_breaking(
        &s.scratch.eligible[span.first], &room.count[span.first], &room.whole[span.first], need, span.end - span.first
    )
    eligible = eligible_room(s, room)
    if room.score != NULL and span.end <= s.turn.tree.start[s.turn.tree.depth]:
        copy_node_counts(s, room, span)  # a domain's score is read from its nodes
    return least_room(s, &eligible, span, need)


cdef int largest_first(const void* left, const void* right) noexcept nogil:
    cdef const Choice* a = <const Choice*>left
    cdef const Choice* b = <const Choice*>right
    if a.count != b.count:
        return -1 if a.count > b.count else 1
    return -1 if is_tighter(a, b) else 1


cdef void sort_choices(Choice* choices, int32_t size) noexcept nogil:
    cdef Choice moving
    cdef int32_t i, at
    if size > SHORT_LIST:
        qsort(choices, size, sizeof(Choice), largest_first)
        return
    for i in range(1, size):
        moving, at = choices[i], i
        while at and largest_first(&moving, &choices[at - 1]) < 0:
            choices[at] = choices[at - 1]
            at -= 1
        choices[at] = moving


cdef int32_t list_largest_first(State* s, Room* room, Range span) noexcept nogil:
    """List the span's domains that have room, on top of the stack."""
    cdef Choice* choices = &s.scratch.choices[s.scratch.choices_used]
    cdef int32_t domain, size = 0
    for domain in range(span.first, span.end):
        if room.count[domain]:
            choices[size] = describe(s, room, domain)
            size += 1
    sort_choices(choices, size)
    return size


cdef inline int32_t enough(Choice* choices, int32_t size, int32_t need) noexcept nogil:
    cdef int32_t used = 0
    while need > 0 and used < size:
        need -= choices[used].count
        used += 1
    return used


cdef int32_t fewest_needed(State* s, Room* room, Range span, int32_t need) noexcept nogil:
    return enough(&s.scratch.choices[s.scratch.choices_used], list_largest_first(s, room, span), need)


cdef inline int32_t last_start(Subset* subset, int32_t first, int32_t left, int64_t need) noexcept nogil:
    """The last choice that still meets the need together with the `left - 1` after it."""
    cdef int32_t middle, last = subset.count - left
    while first < last:
        middle = (first + last + 1) // 2
        if subset.sums[middle + left] - subset.sums[middle] >= need:
            first = middle
        else:
            last = middle - 1
    return first


cdef void extend(Subset* subset, int32_t first, int32_t left, int64_t total) noexcept nogil:
    """Try small choices first, so that of two equal totals the one that spares the largest domain wins."""
    cdef int32_t at, i
    cdef int64_t smallest_rest
    if left == 0:
        subset.best_total = total
        for i in range(subset.size):
            subset.best[i] = subset.trying[i]
        return
    smallest_rest = subset.sums[subset.count] - subset.sums[subset.count - left + 1]
    at = last_start(subset, first, left, subset.need - total)
    while at >= first and subset.best_total > subset.need and subset.steps > 0:
        subset.steps -= 1
        if subset.choices[first].count == subset.choices[at].count:
            at = first
        while at > first and subset.choices[at - 1].count == subset.choices[at].count:
            at -= 1
        if total + subset.choices[at].count + smallest_rest >= subset.best_total:
            return
        subset.trying[subset.size - left] = at
        extend(subset, at + 1, left - 1, total + subset.choices[at].count)
        at -= 1


cdef void keep_tightest(State* s, Choice* choices, int32_t count, int32_t size, int32_t need) noexcept nogil:
    """Move to the front the `size` choices with the least room that still hold the need."""
    cdef Subset subset = Subset(
        choices, s.scratch.sums, count, size, need, SUBSET_STEPS + 2 * size, 1LL << 62,
        s.scratch.tallies, s.scratch.node_counts
    )
    cdef int32_t i
    if size == count or size > SUBSET_DEPTH:
        return
    s.scratch.sums[0] = 0
    for i in range(count):
        s.scratch.sums[i + 1] = s.scratch.sums[i] + choices[i].count
    extend(&subset, 0, size, 0)
    for i in range(size):
        choices[i] = choices[subset.best[i]]


cdef void share_out(State* s, Room* room, Choice* chosen, int32_t size, int32_t need, int32_t even) noexcept nogil:
    """Fill domains from the top of the stack: largest first, or evenly in units of `even` pods."""
    cdef int32_t i, pods
    sort_choices(chosen, size)
    s.scratch.choices_used += size
    for i in range(size):
        if even:
            pods = min(chosen[size - 1 - i].count, need // even // (size - i) * even)
            descend(s, room, chosen[size - 1 - i].domain, pods)
        else:
            pods = min(chosen[i].count, need)
            descend(s, room, chosen[i].domain, pods)
        need -= pods
    s.scratch.choices_used -= size


cdef Room nodes_of_a_kind(State* s, Room* room, int32_t parent, bint whole) noexcept nogil:
    """The room on only the whole nodes under a domain, or on only the others."""
    cdef int32_t leaf, total = 0
    for leaf in range(s.turn.tree.first_child[parent], s.turn.tree.first_child[parent + 1]):
        s.scratch.eligible[leaf] = room.count[leaf] * ((room.whole[leaf] > 0) == whole)
        total += s.scratch.eligible[leaf]
    s.scratch.eligible[parent] = total
    return eligible_room(s, room)


cdef void use_broken_nodes(State* s, Room* room, int32_t parent, int32_t need) noexcept nogil:
    """Break only as many whole nodes as the others make necessary, and fill those first."""
    cdef Room some = nodes_of_a_kind(s, room, parent, False)
    cdef int32_t first = s.scratch.pick_count, rest = need - some.count[parent], i, more
    if rest > 0:
        some = nodes_of_a_kind(s, room, parent, True)
        descend(s, &some, parent, rest)
        need -= rest
        for i in range(first, s.scratch.pick_count):
            more = min(need, room.count[s.scratch.picks[i].leaf] - s.scratch.picks[i].count)
            s.scratch.picks[i].count += more
            need -= more
        some = nodes_of_a_kind(s, room, parent, False)
    descend(s, &some, parent, need)


cdef void descend(State* s, Room* room, int32_t domain, int32_t need) noexcept nogil:
    """Inside a domain that holds the need: the fewest children, then the tightest set of them, down to nodes."""
    cdef Choice* choices = &s.scratch.choices[s.scratch.choices_used]
    cdef int32_t child, count, size
    cdef Range children
    if need == 0:
        return
    while domain < s.turn.tree.start[s.turn.tree.depth]:
        children = Range(s.turn.tree.first_child[domain], s.turn.tree.first_child[domain + 1])
        if room.whole != NULL and room.whole[domain] and children.first >= s.turn.tree.start[s.turn.tree.depth]:
            use_broken_nodes(s, room, domain, need)
            return
        child = tightest(s, room, children, need)
        if child < 0:
            count = list_largest_first(s, room, children)
            size = enough(choices, count, need)
            keep_tightest(s, choices, count, size, need)
            share_out(s, room, choices, size, need, 0)
            return
        domain = child
    s.scratch.picks[s.scratch.pick_count] = Pick(domain, need)
    s.scratch.pick_count += 1


cdef void spread_evenly(State* s, Room* room, Range span, int32_t need, int32_t unit) noexcept nogil:
    cdef Choice* choices = &s.scratch.choices[s.scratch.choices_used]
    share_out(s, room, choices, fewest_needed(s, room, span, need), need, unit)


cdef void use_fragments(State* s, Room* room, Range span, int32_t need) noexcept nogil:
    """Fill the span's domains from the tightest up, blind to the tree."""
    cdef Choice* choices = &s.scratch.choices[s.scratch.choices_used]
    cdef int32_t count = 0, size, domain, i, pods
    while need > 0:
        count = smallest_from(&room.count[span.first], count + 1, span.end - span.first)
        if count >= need or count == NONE_FITS:
            descend(s, room, tightest(s, room, span, count), need)
            return
        size, domain = 0, find_equal(room.count, count, span.first, span.end)
        while domain < span.end:
            choices[size] = describe(s, room, domain)
            size, domain = size + 1, find_equal(room.count, count, domain + 1, span.end)
        for i in range(1, size):
            if is_tighter(&choices[i], &choices[i - 1]):
                sort_choices(choices, size)
                break
        s.scratch.choices_used += size
        for i in range(size):
            pods = min(count, need)
            descend(s, room, choices[i].domain, pods)
            need -= pods
        s.scratch.choices_used -= size
