"""Places the gangs that a cycle has started again, together, so that they break fewer whole nodes.

Small pods choose first, the largest gangs among them first, while all the partly used nodes are there to choose from.
A gang that would lose by that stays where it was, and the others start over.
"""

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport qsort

from .attempt cimport attempt_well
from .ledger cimport commit, restate, undo
from .order_state cimport Lifted
from .parts cimport aim_at_minimum
from .records cimport (
    ASSUMED, EVERY_NODE, MAX_LEVELS, NEED, ONE_GPU, PREFER, PREFER_OTHER_GANGS, UNANNOUNCED, WAITING, Fit, Gang,
    Part, Pod,
)
from .state cimport ascending, fit_of, is_leaf, level_of, select_option
from .tree cimport above, leaf_of
from .view_state cimport WHOLE
from .views cimport plain_counts

cdef enum:
    MOST_ROUNDS = 12


cdef bint has_rule(State* s, int32_t first_kind, int32_t end_kind) noexcept nogil:
    cdef int32_t part, rule
    cdef Fit* fit
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        fit = fit_of(s, part)
        for rule in range(fit.first_rule, fit.first_rule + fit.rules):
            if first_kind <= s.rules[rule].kind < end_kind:
                return True
    return False


cdef bint may_move(State* s, bint tags_matter) noexcept nogil:
    """Whether the current gang got all its room from this cycle, for free, and no other gang's place rests on it."""
    cdef Part* root = &s.parts[s.turn.root]
    cdef Pod* pod
    cdef int32_t at
    if not root.have or has_rule(s, NEED, PREFER) or has_rule(s, PREFER_OTHER_GANGS, PREFER_OTHER_GANGS + 1):
        return False
    if root.waiting and not is_leaf(s, s.turn.root):
        return False
    for at in range(root.first_pod, root.end_pod):
        pod = &s.pods[at]
        if pod.state > WAITING and (
            pod.state != ASSUMED or pod.placed_in != s.header.cycle or pod.flags & UNANNOUNCED
            or (tags_matter and pod.marks)
        ):
            return False
    return True


cdef int32_t counted_levels(State* s) noexcept nogil:
    """All levels above the nodes, and that of the nodes if the current gang names it."""
    cdef int32_t part, levels = s.turn.tree.depth - 1
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        levels = max(levels, level_of(s, max(fit_of(s, part).required, fit_of(s, part).preferred)))
    return levels


cdef void count_domains(State* s, int32_t* domains) noexcept nogil:
    """How many the current gang spans at each counted level, from the widest."""
    cdef int32_t* leaves = s.scratch.pod_list
    cdef int32_t pod, level, i, size = 0, levels = counted_levels(s)
    for pod in range(s.parts[s.turn.root].first_pod, s.parts[s.turn.root].end_pod):
        if s.pods[pod].state == ASSUMED:
            leaves[size] = leaf_of(s.turn.tree, s.pods[pod].node)
            size += 1
    qsort(leaves, size, sizeof(int32_t), ascending)
    for level in range(MAX_LEVELS):
        domains[level] = level < levels
        for i in range(1, size if level < levels else 0):
            domains[level] += above(s.turn.tree, leaves[i], level + 1) != above(s.turn.tree, leaves[i - 1], level + 1)


cdef void describe(State* s, Lifted* lifted, int32_t turn) noexcept nogil:
    cdef int64_t largest = 0, total = 0, gpus
    cdef int32_t part
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        if is_leaf(s, part):
            gpus = s.requests[fit_of(s, part).request].gpus
            largest, total = max(largest, gpus), total + gpus * s.parts[part].have
    lifted.gang, lifted.turn, lifted.gpus = s.turn.gang, turn, min(total, 1 << 30)
    lifted.pod_gpus = largest if 2 * largest <= s.width else 0
    count_domains(s, lifted.domains)
    # Large pods over several racks would hardly find as few again, and gain nothing by moving.
    lifted.stays = not total or (not lifted.pod_gpus and lifted.domains[max(0, s.turn.tree.depth - 2)] > 1)


cdef int choosing_order(const void* left, const void* right) noexcept nogil:
    cdef const Lifted* a = <const Lifted*>left
    cdef const Lifted* b = <const Lifted*>right
    if a.pod_gpus != b.pod_gpus:
        return b.pod_gpus - a.pod_gpus
    return b.gpus - a.gpus if a.gpus != b.gpus else a.turn - b.turn


cdef inline bint select_if_touched(State* s, int32_t turn) noexcept nogil:
    cdef Gang* gang = &s.gangs[s.order.waiting[turn]]
    if gang.touched_in != s.header.cycle:
        return False
    select_option(s, s.order.waiting[turn], gang.option)
    return True


cdef int32_t list_movable(State* s) noexcept nogil:
    cdef int32_t turn, size = 0
    cdef bint tags_matter = False
    for turn in range(s.order.waiting_count):
        tags_matter |= select_if_touched(s, turn) and has_rule(s, NEED, PREFER)
    for turn in range(s.order.waiting_count):
        if select_if_touched(s, turn) and may_move(s, tags_matter):
            describe(s, &s.order.lifted[size], turn)
            size += 1
    qsort(s.order.lifted, size, sizeof(Lifted), choosing_order)
    return size


cdef void lift(State* s, int32_t gang) noexcept nogil:
    """Take a gang off its nodes, and aim it at the size that it had."""
    cdef int32_t part
    select_option(s, gang, s.gangs[gang].option)
    aim_at_minimum(s)
    for part in range(s.turn.root, s.parts[s.turn.root].end):
        s.parts[part].target, s.parts[part].forced = s.parts[part].have, True
    restate(s, gang, ASSUMED, WAITING)


cdef bint place_as_well(State* s, Lifted* lifted) noexcept nogil:
    cdef int32_t domains[MAX_LEVELS]
    cdef int32_t level
    select_option(s, lifted.gang, s.gangs[lifted.gang].option)
    if not attempt_well(s):
        return False
    count_domains(s, domains)
    for level in range(MAX_LEVELS):
        if domains[level] > lifted.domains[level]:
            return False
    return True


cdef bint place_all_again(State* s, int32_t size) noexcept nogil:
    """False if some gangs would lose. They are marked to stay."""
    cdef Lifted* lifted = s.order.lifted
    cdef bint is_done = True
    cdef int32_t i
    for i in range(size):
        if not lifted[i].stays:
            lift(s, lifted[i].gang)
    for i in range(size):
        if not lifted[i].stays and not place_as_well(s, &lifted[i]):
            lifted[i].stays, is_done = True, False
    return is_done


cdef inline int32_t whole_gpus(State* s) noexcept nogil:
    return plain_counts(s, WHOLE, EVERY_NODE, ONE_GPU)[0]


cdef bint repack(State* s) noexcept nogil:
    """True if that has freed whole nodes. Otherwise nothing has moved."""
    cdef int32_t size = list_movable(s), before, _round
    if size < 2 or not s.order.lifted[0].pod_gpus:
        return False
    before = whole_gpus(s)
    for _round in range(MOST_ROUNDS):
        if place_all_again(s, size):
            if whole_gpus(s) <= before:
                break
            commit(s)
            return True
        undo(s, 0)
        if s.order.out_of_time:
            break
    undo(s, 0)
    return False
