from .preemption_state cimport Cost
from .state cimport State
from .victim_groups cimport is_cheaper
from .victim_search cimport VictimSearch

cdef void spare_all_that_can_be(State* s, VictimSearch* search) noexcept nogil


cdef inline bint is_promising(VictimSearch* search, Cost* cost) noexcept nogil:
    cdef Cost least = Cost(
        budgets=cost.budgets, order=cost.order, priority=max(cost.priority, search.bound.priority), tied=cost.tied,
        gpus=max(cost.gpus, search.bound.gpus), pods=max(cost.pods, search.bound.pods),
        essential=max(cost.essential, search.bound.essential),
    )
    return not search.found or is_cheaper(&least, &search.best)
