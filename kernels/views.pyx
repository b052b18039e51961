"""A bounded cache of how many pods of a shape fit in each domain, brought up to date lazily from the journal."""

from libc.stdint cimport int64_t, uint64_t, uint8_t
from libc.string cimport memcmp

from .counting cimport recount, refine, replay_journal
from .records cimport Request
from .state cimport mix
from .vector cimport total_free
from .view_state cimport EMPTY, SAFE, TOTALS, VIEWS, VIEW_HINTS, View

cdef enum:
    # Replaying one journal entry costs about as much as recounting this many nodes.
    RECOUNT_RATIO = 8


cdef inline uint8_t* hint_for(State* s, ViewKey* key) noexcept nogil:
    cdef uint64_t digest = mix(
        (<uint64_t>key.request << 32) + (key.mask << 4) + key.source,
        (<uint64_t>(key.tags[0] + 1) << 40) + (<uint64_t>key.tree << 24) + key.limit,
    )
    return &s.views.hints[(digest >> 20) % VIEW_HINTS]


cdef inline bint has_key(View* view, ViewKey* key) noexcept nogil:
    return view.used and memcmp(&view.key, key, sizeof(ViewKey)) == 0


cdef inline View* find_view(State* s, ViewKey* key) noexcept nogil:
    """The view with this key. If there is none, it replaces the one that was used longest ago."""
    cdef uint8_t* hint = hint_for(s, key)
    cdef int32_t i, oldest = 0
    if has_key(&s.views.slots[hint[0]], key):
        return &s.views.slots[hint[0]]
    for i in range(VIEWS):
        if has_key(&s.views.slots[i], key):
            hint[0] = i
            return &s.views.slots[i]
        if s.views.slots[i].used < s.views.slots[oldest].used:
            oldest = i
    hint[0] = oldest
    s.views.slots[oldest].key = key[0]
    s.views.slots[oldest].synced = -1
    return &s.views.slots[oldest]


cdef inline bint follows_journal(View* view) noexcept nogil:
    return view.key.source != EMPTY


cdef inline bint needs_recount(State* s, View* view) noexcept nogil:
    if view.synced < 0:
        return True
    return follows_journal(view) and (s.views.journal_size - view.synced) * RECOUNT_RATIO > s.nodes + 64


cdef inline View* current_view(State* s, ViewKey* key, int32_t* bounds) noexcept nogil:
    """`bounds` are the counts of the key's GPU-only request, or NULL."""
    cdef View* view = find_view(s, key)
    s.views.clock += 1
    view.used, s.views.last = s.views.clock, view
    if needs_recount(s, view):
        if bounds and <int64_t>bounds[0] * RECOUNT_RATIO < s.nodes:
            refine(s, view, bounds)
        else:
            recount(s, view)
            s.views.recounts += 1
    elif follows_journal(view) and view.synced != s.views.journal_size:
        replay_journal(s, view)
    view.synced = s.views.journal_seen = s.views.journal_size
    return view


cdef inline bint may_share(State* s, ViewKey* key) noexcept nogil:
    """While GPUs run out first on every node, shapes that differ only in CPU and memory share their counts."""
    cdef Request* request = &s.requests[key.request]
    return request.thousandths and request.gpu_only_request != key.request and key.source != SAFE


cdef inline bint within_headroom(View* view, Request* request) noexcept nogil:
    return request.cpu <= view.cpu_headroom and request.memory <= view.memory_headroom


cdef inline bint covers(State* s, View* view, ViewKey key) noexcept nogil:
    """Whether the view is for a shape with no more CPU and memory, and the difference changes no count."""
    cdef Request* request = &s.requests[key.request]
    cdef Request* counted
    key.request = view.key.request
    if not within_headroom(view, request) or not has_key(view, &key) or needs_recount(s, view):
        return False
    counted = &s.requests[key.request]
    return (
        counted.gpu_only_request == request.gpu_only_request
        and counted.cpu <= request.cpu and counted.memory <= request.memory
    )


cdef inline View* recent_view(State* s, ViewKey* key) noexcept nogil:
    cdef View* view = &s.views.slots[hint_for(s, key)[0]]
    return view if has_key(view, key) and not needs_recount(s, view) else NULL


cdef View* covering_view(State* s, ViewKey* key) noexcept nogil:
    """A current view of another shape that has this one's counts, or NULL."""
    cdef View* view
    cdef int32_t i
    for i in range(VIEWS):
        view = &s.views.slots[i]
        if covers(s, view, key[0]):
            # Catching up may lower its headroom.
            return view if within_headroom(current_view(s, &view.key, NULL), &s.requests[key.request]) else NULL
    return NULL


cdef int32_t* counts_for(State* s, ViewKey key) noexcept nogil:
    """Counts per domain. They stay right until a pod moves."""
    cdef ViewKey shared = key
    cdef View* view
    cdef View* other
    if not may_share(s, &key):
        return current_view(s, &key, NULL).count
    shared.request = s.requests[key.request].gpu_only_request
    view = current_view(s, &shared, NULL)
    if within_headroom(view, &s.requests[key.request]):
        return view.count
    other = NULL if recent_view(s, &key) else covering_view(s, &key)
    return other.count if other else current_view(s, &key, view.count).count


cdef bint is_cached(State* s, ViewKey key) noexcept nogil:
    """A quick guess at whether `counts_for` would get by without counting all nodes."""
    cdef Request* request = &s.requests[key.request]
    cdef View* view = recent_view(s, &key)
    if view or not may_share(s, &key):
        return view != NULL
    key.request = request.gpu_only_request
    view = recent_view(s, &key)
    return view != NULL and within_headroom(view, request)


cdef int32_t* plain_counts(State* s, int32_t source, int32_t mask, int32_t request) noexcept nogil:
    """Counts in the current tree, by resources alone."""
    return counts_for(s, ViewKey(source, s.turn.tree_index, mask, request, s.node_limit, [-1, -1]))


cdef void drop_views(State* s, int32_t source) noexcept nogil:
    """Have the views of one source, or all for -1, counted afresh."""
    cdef int32_t i
    for i in range(VIEWS):
        if source < 0 or s.views.slots[i].key.source == source:
            s.views.slots[i].synced = -1


cdef int128_t* free_totals(State* s, int32_t mask) noexcept nogil:
    """Each resource's free amount over a mask. The ledger keeps the last few up to date."""
    cdef uint8_t* allowed = &s.masks[mask * s.stride]
    cdef int32_t slot, resource
    for slot in range(s.views.totals_kept):
        if s.views.total_masks[slot] == mask:
            return &s.views.totals[slot * s.resources]
    slot = s.views.totals_made % TOTALS
    s.views.totals_made += 1
    s.views.totals_kept = min(s.views.totals_made, TOTALS)
    s.views.total_masks[slot] = mask
    for resource in range(s.resources):
        s.views.totals[slot * s.resources + resource] = total_free(&s.free[resource * s.stride], allowed, s.nodes)
    return &s.views.totals[slot * s.resources]
