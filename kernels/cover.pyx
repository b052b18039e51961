"""Which domain gets the pods: the fewest domains at each level down to the preferred one, then the tightest."""

from libc.stdint cimport int64_t

from .choice cimport descend, describe, fewest_needed, is_tighter, share_out, spread_evenly, tightest
from .deadline cimport should_stop
from .tree cimport Range, below, depth_of
from .turn_state cimport COVER_CELLS, Choice
from .vector cimport largest, least_of

cdef int64_t IMPOSSIBLE = 1LL << 62

# A knapsack over a subtree in preorder, in which a domain can be used only if its parent is.
# The items borrow the Choice stack: `gpus` holds the item after the subtree, and `score` the level.
cdef struct Knapsack:
    Choice* items
    int32_t size
    int32_t width  # one more than the need
    int32_t preferred
    int64_t base  # above any number of domains used at one level
    int64_t unit  # above any total room, which breaks ties


cdef int32_t least_useful(State* s, Room* room, int32_t domain, int32_t need) noexcept nogil:
    """The room that a child must have to be one of the fewest that hold the need."""
    cdef Range children = Range(s.turn.tree.first_child[domain], s.turn.tree.first_child[domain + 1])
    cdef int32_t i
    for i in range(fewest_needed(s, room, children, need) - 1):
        need -= s.scratch.choices[s.scratch.choices_used + i].count
    return max(1, need)


cdef void list_subtree(
    State* s, Room* room, Knapsack* sack, int32_t domain, int32_t level, int32_t least
) noexcept nogil:
    cdef int32_t child, at
    for child in range(s.turn.tree.first_child[domain], s.turn.tree.first_child[domain + 1]):
        if room.count[child] >= least and sack.size <= 2 * s.nodes:
            at = sack.size
            sack.size += 1
            if level < sack.preferred:
                list_subtree(s, room, sack, child, level + 1, 1)
            sack.items[at] = Choice(child, room.count[child] if level == sack.preferred else 0, sack.size, level)


cdef inline int64_t price(Knapsack* sack, Choice* item) noexcept nogil:
    cdef int64_t cost = sack.unit
    cdef int32_t _level
    for _level in range(item.score, sack.preferred):
        cost *= sack.base
    return cost + item.count


cdef bint solve(State* s, Room* room, Knapsack* sack, int32_t domain, Wish wish) noexcept nogil:
    """Fill the table of the least price for each need from each item on. False if the problem is too large."""
    cdef int32_t level = depth_of(s.turn.tree, domain), i, pods, held, _level
    cdef double bound = room.count[domain] + 1.0
    cdef int64_t* row
    cdef int64_t* skipped
    cdef int64_t cost
    sack[0] = Knapsack(
        &s.scratch.choices[s.scratch.choices_used], 0, wish.need + 1, wish.preferred, 0, room.count[domain] + 1
    )
    list_subtree(s, room, sack, domain, level + 1, least_useful(s, room, domain, wish.need))
    sack.base = min(sack.size, wish.need) + 1
    for _level in range(level, wish.preferred):
        bound *= sack.base
    if sack.size > 2 * s.nodes or (sack.size + 1.0) * sack.width > COVER_CELLS or bound > 1e18:
        return False
    row = &s.scratch.cover_table[sack.size * sack.width]
    for pods in range(sack.width):
        row[pods] = IMPOSSIBLE if pods else 0
    for i in range(sack.size - 1, -1, -1):
        row, skipped = &s.scratch.cover_table[i * sack.width], &s.scratch.cover_table[sack.items[i].gpus * sack.width]
        cost, held = price(sack, &sack.items[i]), min(sack.items[i].count, sack.width)
        for pods in range(held):
            row[pods] = min(skipped[pods], cost)
        least_of(&row[held], &skipped[held], &row[sack.width], cost, sack.width - held)
    return True


cdef void fill_cheapest(State* s, Room* room, Knapsack* sack, Wish wish) noexcept nogil:
    cdef int32_t at = 0, pods = wish.need, chosen = 0
    cdef Choice item
    while pods > 0:
        item = sack.items[at]
        if s.scratch.cover_table[at * sack.width + pods] != price(sack, &item) + s.scratch.cover_table[
            (at + 1) * sack.width + max(0, pods - item.count)
        ]:
            at = item.gpus
            continue
        if item.count:
            sack.items[chosen] = describe(s, room, item.domain)
            chosen += 1
        at, pods = at + 1, pods - item.count
    share_out(s, room, sack.items, chosen, wish.need, wish.even)


cdef double spread_cost(State* s, Room* room, int32_t domain, Wish wish) noexcept nogil:
    """Orders domains of one level by how few of their descendants, down to the preferred level, hold the need."""
    cdef int32_t level = depth_of(s.turn.tree, domain)
    cdef double cost = 0
    cdef int32_t deeper
    if wish.preferred <= level:
        return 0
    for deeper in range(level + 1, wish.preferred + 1):
        cost = cost * 4096 + fewest_needed(s, room, below(s.turn.tree, domain, deeper), wish.need)
    return cost


cdef double exact_cost(State* s, Room* room, int32_t domain, Wish wish) noexcept nogil:
    """The domains used at each level under this one as the digits of one number; -1 if that is too hard."""
    cdef Knapsack sack
    cdef double cost = 0, weight = 1
    cdef int64_t digits
    if not solve(s, room, &sack, domain, wish):
        return -1
    digits = s.scratch.cover_table[wish.need] // sack.unit
    while digits:
        cost, weight, digits = cost + weight * (digits % sack.base), weight * 4096, digits // sack.base
    return cost


cdef inline bint needs_more_children(
    State* s, Room* room, int32_t domain, Wish wish, double children, Choice* rival
) noexcept nogil:
    """Whether the domain's largest child shows that it cannot beat a rival that needs so many. It saves a sort."""
    cdef int32_t first = s.turn.tree.first_child[domain]
    children -= room.count[domain] > rival.count
    return largest(&room.count[first], s.turn.tree.first_child[domain + 1] - first) * children < wish.need


cdef int32_t least_spread(State* s, Room* room, Range span, Wish wish) noexcept nogil:
    """The domain of the span that holds the need in the fewest descendants, then the tightest. Or -1."""
    cdef Choice best = Choice(-1, 0, 0, 0), other
    cdef double cost, best_cost = 1e300
    cdef bint deep = wish.preferred > depth_of(s.turn.tree, span.first) + 1
    cdef int32_t domain
    for domain in range(span.first, span.end):
        if room.count[domain] < wish.need:
            continue
        if span.end - span.first == 1:
            return domain
        if best.domain >= 0 and not deep and needs_more_children(s, room, domain, wish, best_cost, &best):
            continue
        # Counting each level on its own gives a lower bound, which is exact one level down.
        cost, other = spread_cost(s, room, domain, wish), describe(s, room, domain)
        if deep and (cost < best_cost or (cost == best_cost and is_tighter(&other, &best))):
            if best.domain >= 0 and should_stop(s, <int64_t>wish.need * room.count[domain]):
                break
            cost = max(cost, exact_cost(s, room, domain, wish))
        if cost < best_cost or (cost == best_cost and is_tighter(&other, &best)):
            best, best_cost = other, cost
    return best.domain


cdef int32_t counted_level(State* s, Room* room, int32_t scope, Wish wish) noexcept nogil:
    """The level down to which fewer domains beat tightness.

    That is the preferred one. But pods that no rack holds would be scattered over the scraps of the tightest block,
    so racks count too. Nodes never do: sparing those costs the cluster more than it gives the gang.
    """
    cdef int32_t finer = wish.preferred + 1
    cdef Range span
    if wish.preferred <= 0 or wish.even or finer > min(wish.finest, s.turn.tree.depth - 1):
        return wish.preferred
    span = below(s.turn.tree, scope, finer)
    return finer if largest(&room.count[span.first], span.end - span.first) < wish.need else wish.preferred


cdef bint choose_nodes(State* s, Room* room, int32_t scope, Wish wish) noexcept nogil:
    """Append picks for the whole need inside the scope, or return False."""
    cdef int32_t top = depth_of(s.turn.tree, scope), level, domain
    cdef Knapsack sack
    if room.count[scope] < wish.need:
        return False
    wish.preferred = max(counted_level(s, room, scope, wish), top)
    domain = tightest(s, room, below(s.turn.tree, scope, wish.preferred), wish.need)
    if domain >= 0:
        descend(s, room, domain, wish.need)
        return True
    for level in range(wish.preferred - 1, max(wish.required, top) - 1, -1):
        domain = least_spread(s, room, below(s.turn.tree, scope, level), wish)
        if domain < 0:
            continue
        if level + 1 == wish.preferred and wish.even:
            spread_evenly(s, room, below(s.turn.tree, domain, wish.preferred), wish.need, wish.even)
        elif level + 1 < wish.preferred and solve(s, room, &sack, domain, wish):
            fill_cheapest(s, room, &sack, wish)
        else:
            descend(s, room, domain, wish.need)
        return True
    return False
