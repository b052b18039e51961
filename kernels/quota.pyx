"""Arithmetic on the queue tree: what a queue may still use, and its share."""

from .parts cimport is_needed
from .records cimport ADMITTED
from .state cimport NONE_FITS, NO_QUOTA, fit_of, is_leaf, lacking


cdef int64_t available(State* s, int32_t index) noexcept nogil:
    """What the cell may still use, borrowing included. Negative when it is overdrawn."""
    cdef Cell* cell = &s.cells[index]
    cdef int64_t kept = cell.keep - cell.used
    if cell.parent < 0:
        return cell.quota - cell.used
    if kept >= 0 and cell.keep:
        # What it keeps is its own, however far the parent is overdrawn.
        return kept + max(0, min(available(s, cell.parent), cell.quota - cell.keep + cell.borrow))
    return min(available(s, cell.parent), cell.quota - cell.used + cell.borrow)


cdef int64_t most_available(State* s, int32_t index) noexcept nogil:
    """What the cell could use if nothing else ran."""
    cdef Cell* cell = &s.cells[index]
    if cell.parent < 0:
        return cell.quota
    return min(cell.keep + most_available(s, cell.parent), cell.quota + cell.borrow)


cdef inline bint is_exempt(State* s) noexcept nogil:
    return s.relaxed & NO_QUOTA or s.gangs[s.gang].traits & ADMITTED


cdef int32_t affordable(State* s, int32_t charge) noexcept nogil:
    """How many more pods with this charge the quota allows."""
    cdef int64_t pods = NONE_FITS
    cdef int32_t i
    if charge < 0 or is_exempt(s):
        return pods
    for i in range(s.charges[charge].first, s.charges[charge].first + s.charges[charge].count):
        pods = min(pods, max(0, available(s, s.needs[i].index)) // s.needs[i].amount)
    return pods


cdef int32_t overdrawn(State* s, int32_t charge) noexcept nogil:
    """The first of the charge's cells that is over a limit, or -1."""
    cdef int32_t i
    if charge >= 0 and not is_exempt(s):
        for i in range(s.charges[charge].first, s.charges[charge].first + s.charges[charge].count):
            if available(s, s.needs[i].index) < 0:
                return s.needs[i].index
    return -1


cdef inline int32_t pending_charge(State* s, int32_t part) noexcept nogil:
    if is_leaf(s, part) and lacking(s, part) and is_needed(s, part):
        return fit_of(s, part).charge
    return -1


cdef void pledge(State* s, int32_t sign) noexcept nogil:
    """Charge (1) or refund (-1) for the pods that the current attempt still has to place."""
    cdef int32_t part
    for part in range(s.root, s.parts[s.root].end):
        if pending_charge(s, part) >= 0:
            use_quota(s, fit_of(s, part).charge, sign * lacking(s, part))


cdef int32_t short_cell(State* s) noexcept nogil:
    """A cell that cannot pay for the current attempt, or -1."""
    cdef int32_t part, cell = -1
    if s.gangs[s.gang].queue < 0:
        return -1
    pledge(s, 1)
    for part in range(s.root, s.parts[s.root].end):
        if cell < 0:
            cell = overdrawn(s, pending_charge(s, part))
    pledge(s, -1)
    return cell


cdef bint within_deserved(State* s, int32_t queue) noexcept nogil:
    """Whether the gang's queue, or this ancestor of it, needs to borrow nothing. Call it under a pledge."""
    cdef int32_t part, charge, i, cell
    cdef bint stated = False
    for part in range(s.root, s.parts[s.root].end):
        charge = fit_of(s, part).charge
        if charge < 0 or not is_leaf(s, part):
            continue
        for i in range(s.charges[charge].first, s.charges[charge].first + s.charges[charge].count):
            cell = s.needs[i].index
            while cell >= 0 and s.cells[cell].queue != queue:
                cell = s.cells[cell].parent
            if cell >= 0 and s.cells[cell].deserved >= 0:
                stated = True
                if s.cells[cell].used > s.cells[cell].deserved:
                    return False
    return stated


cdef double share_of(State* s, int32_t queue) noexcept nogil:
    """The queue's dominant share: the largest, over resources, of its scaled use summed over flavors."""
    cdef int32_t* cells = &s.lists[s.queues[queue].cells]
    cdef double share = s.queues[queue].idle_share, running = 0
    cdef int32_t i, resource = -1
    cdef Cell* cell
    for i in range(1, cells[0] + 1):
        cell = &s.cells[cells[i]]
        if cell.resource != resource:
            resource, running = cell.resource, 0
        running += max(0, cell.used - cell.baseline) * cell.scale
        share = max(share, running)
    return share
