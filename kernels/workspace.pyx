"""Points a State at the engine's arrays, and owns its caches and scratch space."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, int64_t, uint64_t, uint8_t
from libc.string cimport memset

import mmap
from contextlib import suppress

import numpy as np

from .bounds_state cimport BOX_LEVELS, FANOUT, Box
from .device_state cimport ANSWERS, Answer, Holding, NodeDevices
from .order_state cimport Lifted, QueueCursor
from .preemption_state cimport (
    COUNTED_PODS, FIXED_BUCKETS, Bucket, IndexEntry, PodEnd, PodIndex, Share, SharedNode, VictimGroup, VictimQueue,
)
from .records cimport (
    MAX_LEVELS, MAX_NESTING, Ask, Budget, Card, Charge, Eviction, Fit, Gang, HardLimit, Header, Mark, Need, NodeCards,
    Option, Outcome, Part, Pod, Queue, QuotaNode, Request, Rule, Tag, Unschedulable,
)
from .tally_state cimport TALLIES
from .tree cimport Tree
from .turn_state cimport COVER_CELLS, MEMO_SLOTS, SEARCH_CELLS, Choice, Move, Pick, SearchMemo
from .view_state cimport TOTALS, VIEWS, int128_t

cdef enum:
    HUGE_PAGE = 1 << 21


cdef void* address(array) except NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* start = view.buf
    PyBuffer_Release(&view)
    return start


cdef void* mapped(dict buffers, str name, Py_ssize_t size) except NULL:
    """For large tables that few cycles touch. calloc would clear recycled memory, and so make all of it resident."""
    buffer = buffers[name] = mmap.mmap(-1, (size // HUGE_PAGE + 1) * HUGE_PAGE, mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):
        buffer.madvise(mmap.MADV_HUGEPAGE)
    return address(buffer)


cdef void* view_counts(Workspace owner, Py_ssize_t size) except NULL:
    """A large cluster's first cycle would take hundreds of page faults here, and every cycle as many TLB misses."""
    if size < HUGE_PAGE or len(owner.buffers.get("views", ())) >= size + 8:
        return owner.scratch("views", size, 1)
    return mapped(owner.buffers, "views", size + 8)


cdef int bind_index(Workspace owner, Py_ssize_t pods, Py_ssize_t queues) except -1:
    cdef PodIndex* index = &owner.s.preemption.index
    cdef IndexEntry* entries = <IndexEntry*>owner.scratch("index_entries", pods, sizeof(IndexEntry))
    cdef int32_t* first_bucket = <int32_t*>owner.scratch("first_bucket", queues + 1, 4)
    if entries != index.entries or first_bucket != index.first_bucket:
        index.built = False
    index.entries = entries
    index.first_bucket = first_bucket
    index.changed.items = <int32_t*>owner.scratch("changed_pods", pods, 4)
    index.changed.contains = <uint8_t*>owner.scratch("is_changed", pods, 1)
    index.bucket_capacity = FIXED_BUCKETS + 2 * pods
    index.buckets = <Bucket*>owner.scratch("buckets", index.bucket_capacity, sizeof(Bucket))
    return 0


cdef int bind_devices(Workspace owner, arrays) except -1:
    cdef Py_ssize_t pods = len(arrays.pods.holdings)
    owner.s.devices.words = <uint64_t*>address(arrays.device_words.rows)
    owner.s.devices.nodes = <NodeDevices*>address(arrays.node_devices)
    owner.s.devices.holdings = NULL
    if pods:
        owner.s.devices.holdings = <Holding*>address(arrays.pods.holdings)
        owner.s.devices.undo_log = <Holding*>owner.scratch("device_undo_log", 4 * pods, sizeof(Holding))
        owner.s.devices.seats = <Holding*>owner.scratch("device_seats", pods, sizeof(Holding))
        owner.s.devices.answers = <Answer*>owner.scratch("answers", ANSWERS, sizeof(Answer))
    return 0


cdef class Workspace:
    def __cinit__(self, arrays):
        self.arrays = arrays
        self.reset()

    def reset(self, bint often=False):
        """Start as if new, as the arrays may hold anything now. `set_trees` has to follow.

        With `often`, large scratch space is cleared as a cycle touches it, and not all at once.
        """
        self.resets_often = often
        memset(&self.s, 0, sizeof(State))
        self.arrays.moved = True
        self.buffers = {}
        self.tree_arrays = []
        self.s.scratch.memo = <SearchMemo*>mapped(self.buffers, "memo", MEMO_SLOTS * sizeof(SearchMemo))
        self.s.scratch.cover_table = <int64_t*>mapped(self.buffers, "cover", COVER_CELLS * 8)
        self.s.scratch.search_ints = <int32_t*>mapped(self.buffers, "search", SEARCH_CELLS * (2 + MAX_LEVELS) * 4)
        self.s.scratch.search_sums = <double*>mapped(self.buffers, "sums", SEARCH_CELLS * 3 * 8)

    cdef void* scratch(self, str name, Py_ssize_t items, Py_ssize_t item_size) except NULL:
        """Zeroed memory that costs nothing until it is touched."""
        buffer = self.buffers.get(name)
        if buffer is None or len(buffer) < (items + 8) * item_size:
            if self.resets_often and (items + 8) * item_size >= HUGE_PAGE:
                return mapped(self.buffers, name, (items + 8) * item_size)
            buffer = self.buffers[name] = np.zeros((items + 8) * item_size, np.uint8)
        return address(buffer)

    cdef int bind_tables(self, arrays) except -1:
        cdef State* s = &self.s
        s.header = <Header*>address(arrays.header)
        s.free = <int64_t*>address(arrays.free)
        s.allocatable = <int64_t*>address(arrays.allocatable)
        s.first_pod = <int32_t*>address(arrays.first_pod)
        s.masks = <uint8_t*>address(arrays.masks)
        s.scores = <int32_t*>address(arrays.scores)
        s.keys = <int32_t*>address(arrays.keys)
        s.mask_freed_at = <int64_t*>address(arrays.mask_freed_at.rows)
        s.key_is_node = <int32_t*>address(arrays.key_is_node.rows)
        s.lists = <int32_t*>address(arrays.lists.rows)
        s.needs = <Need*>address(arrays.needs.rows)
        s.requests = <Request*>address(arrays.requests.rows)
        s.charges = <Charge*>address(arrays.charges.rows)
        s.tags = <Tag*>address(arrays.tags.rows)
        s.marks = <Mark*>address(arrays.marks.rows)
        s.rules = <Rule*>address(arrays.rules.rows)
        s.pods = <Pod*>address(arrays.pods.rows)
        s.parts = <Part*>address(arrays.parts.rows)
        s.fits = <Fit*>address(arrays.fits.rows)
        s.options = <Option*>address(arrays.options.rows)
        s.gangs = <Gang*>address(arrays.gangs.rows)
        s.outcomes = <Outcome*>address(arrays.outcomes)
        s.unschedulable = <Unschedulable*>address(arrays.unschedulable)
        s.quota_nodes = <QuotaNode*>address(arrays.quota_nodes.rows)
        s.queues = <Queue*>address(arrays.queues.rows)
        s.asks = <Ask*>address(arrays.asks.rows)
        s.cards, s.width = <Card*>address(arrays.cards), arrays.cards.shape[1]
        s.node_cards = <NodeCards*>address(arrays.node_cards)
        s.card_filters = <uint64_t*>address(arrays.card_filters)
        s.card_groups = <uint64_t*>address(arrays.card_groups)
        s.budgets = <Budget*>address(arrays.budgets.rows)
        s.hard_limits = <HardLimit*>address(arrays.hard_limits.rows)
        return 0

    cdef int bind_node_scratch(self) except -1:
        cdef State* s = &self.s
        cdef Py_ssize_t nodes = s.stride, ring = 64
        while ring < nodes:
            ring *= 2
        s.views.journal, s.views.journal_mask = <int32_t*>self.scratch("journal", ring, 4), ring - 1
        s.node_limit = 0x7ffffffe // nodes
        s.views.totals = <int128_t*>self.scratch("totals", TOTALS * s.resources, 16)
        s.preemption.potential = <int64_t*>self.scratch("potential", s.resources * nodes, 8)
        s.scratch.choices = <Choice*>self.scratch(
            "choices", (MAX_NESTING + MAX_LEVELS + 6) * (nodes + 4), sizeof(Choice)
        )
        s.bounds.boxes = <Box*>self.scratch("boxes", nodes // (FANOUT - 1) + BOX_LEVELS, sizeof(Box))
        s.tallies.counts = <int32_t*>self.scratch("tally_counts", TALLIES * nodes, 4)
        s.scratch.picks = <Pick*>self.scratch("picks", nodes, sizeof(Pick))
        s.scratch.node_counts = <int32_t*>self.scratch("node_counts", nodes, 4)
        s.scratch.node_scores = <int32_t*>self.scratch("node_scores", nodes, 4)
        s.scratch.tallies = <int32_t*>self.scratch("tallies", nodes, 4)
        s.scratch.sums = <int64_t*>self.scratch("prefix_sums", nodes, 8)
        s.preemption.node_costs = <double*>self.scratch("node_costs", nodes, 8)
        s.preemption.survey.lowest_on_node = <int32_t*>self.scratch("lowest_on_node", nodes, 4)
        s.preemption.survey.candidates_on_node = <int32_t*>self.scratch("candidates_on_node", nodes, 4)
        s.preemption.survey.stale_nodes.items = <int32_t*>self.scratch("stale_nodes", nodes, 4)
        s.preemption.survey.stale_nodes.contains = <uint8_t*>self.scratch("is_stale", nodes, 1)
        s.preemption.index.leaving_gpus = <int32_t*>self.scratch("leaving_gpus", nodes, 4)
        s.preemption.index.built = False
        return 0

    cdef int bind_cycle_scratch(self, Py_ssize_t pods, Py_ssize_t gangs, Py_ssize_t queues) except -1:
        cdef State* s = &self.s
        s.turn.undo_log = <Move*>self.scratch("undo_log", 4 * pods, sizeof(Move))
        s.scratch.pod_list = <int32_t*>self.scratch("pod_list", 2 * pods, 4)
        s.preemption.groups = <VictimGroup*>self.scratch("groups", pods, sizeof(VictimGroup))
        s.preemption.victims = <VictimGroup*>self.scratch("victims", pods, sizeof(VictimGroup))
        s.preemption.removed_leavers = <int32_t*>self.scratch("removed_leavers", pods, 4)
        s.preemption.candidates = <int32_t*>self.scratch("candidates", pods, 4)
        s.preemption.survey.candidate_in = <int64_t*>self.scratch("candidate_in", pods, 8)
        s.preemption.refunds = <Need*>self.scratch("refunds", pods, sizeof(Need))
        s.preemption.room.shares = <Share*>self.scratch("shares", min(pods, COUNTED_PODS), sizeof(Share))
        s.preemption.room.shared_nodes = <SharedNode*>self.scratch(
            "shared_nodes", min(pods, COUNTED_PODS), sizeof(SharedNode)
        )
        s.preemption.ends = <PodEnd*>self.scratch("ends", pods, sizeof(PodEnd))
        s.preemption.evictions = <Eviction*>self.scratch("evictions", pods, sizeof(Eviction))
        s.order.links = <int32_t*>self.scratch("links", gangs, 4)
        s.order.tried = <int32_t*>self.scratch("tried", gangs, 4)
        s.order.lifted = <Lifted*>self.scratch("lifted", gangs, sizeof(Lifted))
        s.preemption.reservers = <int32_t*>self.scratch("reservers", gangs, 4)
        s.order.cursors = <QueueCursor*>self.scratch("cursors", queues + 2, sizeof(QueueCursor))
        s.order.heaps = <int32_t*>self.scratch("heaps", queues + 2, 4)
        s.preemption.queues = <VictimQueue*>self.scratch("victim_queues", queues, sizeof(VictimQueue))
        s.preemption.victim_queues = <int32_t*>self.scratch("queues_with_victims", queues, 4)
        s.preemption.entitlement.contested = <int32_t*>self.scratch("contested", len(self.arrays.quota_nodes.rows), 4)
        bind_index(self, pods, queues)
        return 0

    cdef State* state(self) except NULL:
        """The state, pointing at the arrays as they are now. Every call from Python starts here."""
        arrays = self.arrays
        if arrays.moved:
            self.bind(arrays)
            arrays.moved = False
        self.s.pod_count, self.s.queue_count = arrays.pods.size, arrays.queues.size
        self.s.mask_count = arrays.mask_freed_at.size
        # Masks, keys and trees may have changed since the last call, and these caches do not follow them.
        self.s.tallies.size = self.s.tallies.domain_counts_made = self.s.views.recounts = 0
        self.s.bounds.tree = -1
        return &self.s

    cdef int bind(self, arrays) except -1:
        resources, stride = arrays.free.shape
        self.bind_tables(arrays)
        bind_devices(self, arrays)
        if (resources, stride) != (self.s.resources, self.s.stride):
            self.s.resources, self.s.stride = resources, stride
            self.bind_node_scratch()
            for i in range(VIEWS):
                self.s.views.slots[i].used = 0
        self.bind_cycle_scratch(len(arrays.pods.rows), len(arrays.gangs.rows), len(arrays.queues.rows))
        return 0

    def set_trees(self, trees, nodes):
        """Take on trees over this many nodes. All cached counts are dropped."""
        cdef Tree* tree
        cdef Py_ssize_t domains = max([len(each.parent) for each in trees]) // 16 * 16 + 16
        cdef Py_ssize_t inner = max([each.starts[len(each.starts) - 2] for each in trees])
        cdef int32_t* counts = <int32_t*>view_counts(self, (VIEWS + 2) * domains * 4)
        cdef uint8_t* briefs = <uint8_t*>self.scratch("briefs", VIEWS * inner, 1)
        self.tree_arrays = list(trees)
        self.state().nodes = nodes
        self.s.trees = <Tree*>self.scratch("trees", len(trees), sizeof(Tree))
        for i, each in enumerate(trees):
            tree = &self.s.trees[i]
            tree.depth = len(each.starts) - 2
            for level, first in enumerate(each.starts):
                tree.start[level] = first
            for named, level in enumerate(each.level_of):
                tree.level_of[named] = level
            tree.parent, tree.first_child = <int32_t*>address(each.parent), <int32_t*>address(each.first_child)
            tree.order, tree.position = <int32_t*>address(each.order), <int32_t*>address(each.position)
        for i in range(VIEWS):
            self.s.views.slots[i].used, self.s.views.slots[i].count = 0, counts + <Py_ssize_t>i * domains
            self.s.views.slots[i].brief = briefs + <Py_ssize_t>i * inner
        self.s.scratch.narrowed = counts + VIEWS * domains
        self.s.scratch.eligible = counts + (VIEWS + 1) * domains
