"""The engine's operations on pod records."""

from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.math cimport NAN, isinf
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy, memset

from .adopted cimport adopted_pods_have_room
from .bits cimport count_bits
from .cards cimport cards_come_from_claims, cards_wanted, has_cards_to_itself, has_claims
from .device_state cimport Holding
from .devices cimport holding_of, holds_devices
from .eligibility cimport lower_priority
from .ledger cimport note_change, remove_pod, restore_pod, set_pod
from .records cimport BOUND, LEAVING, NOMINATED, PINNED, PLACEHOLDER, UNANNOUNCED, UNUSED, WAITING, Gang, Part, Pod
from .state cimport select_option
from .unschedulable cimport note_freed, note_pod_gone
from .workspace cimport Workspace, address

cpdef enum:
    # A gang's `blocked`.
    SCHEDULABLE = 0
    BLOCKED = 1
    NOTHING_TO_PLACE = -1

cdef struct Placement:
    int32_t pod
    int32_t node
    int32_t state

# The columns of the engine's PodTexts.
cdef struct Texts:
    PyObject** namespace
    PyObject** name
    PyObject** uid
    PyObject** gang
    PyObject** pod_set
    int32_t* number
    int32_t* rank
    int32_t* account


cdef inline bint upsets_guesses(State* s, Pod* pod) noexcept:
    """Where whole GPUs are all alike, one guess is as good as another until two pods have the same card."""
    if pod.state != BOUND or not s.requests[pod.request].thousandths:
        return False
    return s.node_cards[pod.node].shared or s.node_cards[pod.node].linked or not has_cards_to_itself(s, pod)


cdef bint may_be_guessed(State* s, Pod* pod) noexcept:
    return not (pod.flags & PINNED or cards_come_from_claims(s, &s.requests[pod.request]))


cdef guess_cards(State* s, int32_t node):
    """Guess afresh the cards of running pods that name none, largest first, so that their order does not show."""
    cdef int32_t index = s.first_pod[node]
    cdef Pod* pod
    guessed = []
    while index >= 0:
        pod = &s.pods[index]
        if pod.state >= NOMINATED:
            return  # the promise rests on the present guesses
        if pod.state == BOUND and s.requests[pod.request].thousandths and may_be_guessed(s, pod):
            guessed.append((s.requests[pod.request].gpus, s.requests[pod.request].thousandths, pod.priority, index))
        index = pod.next
    guessed.sort(reverse=True)
    for _, _, _, index in guessed:
        remove_pod(s, index)
        s.pods[index].cards = 0
    for _, _, _, index in guessed:
        restore_pod(s, index)
    if guessed:
        note_freed(s, node)


cdef void put_on_nodes(State* s, Placement* placements, Py_ssize_t size) noexcept:
    """Those whose cards are known go first, so that the others' guesses avoid them."""
    cdef Py_ssize_t i
    cdef int32_t known
    cdef Pod* pod
    for i in range(size):
        pod = &s.pods[placements[i].pod]
        if pod.cards and may_be_guessed(s, pod) and count_bits(pod.cards) != cards_wanted(s, pod.request):
            pod.cards = 0
    for known in range(1, -1, -1):
        for i in range(size):
            pod = &s.pods[placements[i].pod]
            if pod.state == WAITING and holds_devices(s, pod) == known:
                set_pod(s, placements[i].pod, placements[i].node, placements[i].state)
                s.header.lowest_priority = min(s.header.lowest_priority, lower_priority(pod))


cdef int write_devices(State* s, int32_t pod, held) except -1:
    """`held` has a bit for each device, and starts with the pod's cards."""
    if s.devices.holdings == NULL:
        s.pods[pod].cards = held
        return 0
    words = held.to_bytes(sizeof(Holding), "little")
    memcpy(&s.devices.holdings[pod], <char*>words, sizeof(Holding))
    s.pods[pod].cards, s.devices.holdings[pod].own.words[0] = s.devices.holdings[pod].own.words[0], 0
    return 0


def give_devices(Workspace kernel, int32_t pod, held):
    """For a pod that `vacate` has taken off its node."""
    write_devices(kernel.state(), pod, held)


cdef int write_records(State* s, run, int32_t size) except -1:
    """Write a run's pod records and marks, as waiting."""
    cdef Pod record
    cdef int32_t first = run.first, mark = run.first_mark, pod
    template = run.template
    cdef tuple tags = template.tags
    memset(&record, 0, sizeof(Pod))
    record.node = record.next = record.previous = -1
    record.request, record.budgets = template.request, template.budgets
    record.priority, record.own_priority = template.priority, template.own_priority
    record.state, record.flags, record.marks = WAITING, <int32_t>template.flags | <int32_t>run.flags, len(tags)
    record.gang, record.part, record.charge, record.preemptor = run.gang, run.part, run.charge, run.preemptor
    record.started, record.run_time = run.started, run.run_time
    if s.devices.holdings != NULL:
        memset(&s.devices.holdings[first], 0, size * sizeof(Holding))
    for pod in range(first, first + size):
        record.first_mark = mark
        s.pods[pod] = record
        for tag in tags:
            s.marks[mark].tag, s.marks[mark].pod = tag, pod
            mark += 1
    return write_devices(s, first, run.cards) if run.cards else 0


cdef inline void fill(PyObject** column, int32_t first, int32_t size, value) noexcept:
    cdef int32_t at
    for at in range(first, first + size):
        Py_INCREF(value)
        Py_XDECREF(column[at])
        column[at] = <PyObject*>value


cdef int write_texts(Texts* texts, run, int32_t size) except -1:
    cdef int32_t first = run.first, i
    template, ranks, name, first_index = run.template, run.ranks, run.name, run.first_index
    cdef int32_t account = template.account, first_rank = ranks[0], offset = first_index or 0
    cdef bint is_range = size == 1 or type(ranks) is range
    fill(texts.namespace, first, size, template.namespace)
    fill(texts.pod_set, first, size, template.pod_set)
    fill(texts.gang, first, size, run.gang_name)
    fill(texts.uid, first, size, run.uid)
    if type(name) is list:
        for i in range(size):
            fill(texts.name, first + i, 1, name[i])
    else:
        fill(texts.name, first, size, name)
    for i in range(size):
        texts.rank[first + i] = first_rank + i if is_range else ranks[i]
        texts.number[first + i] = -1 if first_index is None else texts.rank[first + i] + offset
        texts.account[first + i] = account
    return 0


def expand(Workspace kernel, list runs, slots, texts):
    """Write the records and texts of runs of pods, and put those that have a node on it. `slots` has every node."""
    cdef State* s = kernel.state()
    cdef Texts columns = Texts(
        namespace=<PyObject**>address(texts.namespace), name=<PyObject**>address(texts.name),
        uid=<PyObject**>address(texts.uid), gang=<PyObject**>address(texts.gang),
        pod_set=<PyObject**>address(texts.pod_set), number=<int32_t*>address(texts.number),
        rank=<int32_t*>address(texts.rank), account=<int32_t*>address(texts.account),
    )
    buffer = bytearray(len(runs) * sizeof(Placement) + 1)
    cdef Placement* placements = <Placement*>address(buffer)
    cdef Py_ssize_t placed = 0, i
    cdef int32_t size
    for run in runs:
        size, node = len(run.ranks), run.node
        write_records(s, run, size)
        write_texts(&columns, run, size)
        if node:
            placements[placed] = Placement(pod=run.first, node=slots[node], state=run.state)
            placed += 1
    if placed:
        put_on_nodes(s, placements, placed)
        for node in {placements[i].node for i in range(placed) if upsets_guesses(s, &s.pods[placements[i].pod])}:
            guess_cards(s, node)
        note_change(s)


def drop(Workspace kernel, int32_t first, int32_t end):
    """Take a range of pods off their nodes and out of use."""
    cdef State* s = kernel.state()
    cdef int32_t pod
    for pod in range(first, end):
        if s.pods[pod].state >= LEAVING:
            note_pod_gone(s, pod)
        set_pod(s, pod, -1, UNUSED)


def copy_gang(
    Workspace kernel, bytes gang, bytes parts, int32_t index, int32_t first_part, int32_t first_pod, double created,
    double run_time,
):
    """Write another gang's record and parts at new places."""
    cdef State* s = kernel.state()
    cdef Gang* record = &s.gangs[index]
    cdef Part* part
    cdef int32_t at
    memcpy(record, <char*>gang, len(gang))
    memcpy(&s.parts[first_part], <char*>parts, len(parts))
    cdef int32_t part_shift = first_part - record.root, pod_shift = first_pod - s.parts[first_part].first_pod
    record.root, record.created, record.run_time = first_part, created, run_time
    record.waiting_since = NAN if isinf(created) else created
    for at in range(first_part, first_part + len(parts) // sizeof(Part)):
        part = &s.parts[at]
        part.parent += part_shift if at != first_part else 0
        part.end += part_shift
        part.first_pod += pod_shift
        part.end_pod += pod_shift
        part.cursor += pod_shift


def read(Workspace kernel, int32_t index):
    """A pod's record, as a dict. Its `cards` has a bit for each other device that it holds, too."""
    cdef State* s = kernel.state()
    cdef Holding holding
    cdef dict record = s.pods[index]
    if has_claims(s, &s.requests[s.pods[index].request]):
        holding = holding_of(s, &s.pods[index])
        record["cards"] = int.from_bytes((<char*>&holding)[:sizeof(Holding)], "little")
    return record


def count_members(Workspace kernel, int32_t index):
    """How many of a gang's pods have room or wait, and what else a cycle may have changed in its record."""
    cdef State* s = kernel.state()
    cdef Gang* gang = &s.gangs[index]
    cdef Part* root = &s.parts[gang.root]
    return {
        "size": root.end_pod - root.first_pod, "have": root.have, "waiting": root.waiting, "option": gang.option,
        "promised": gang.promised, "short_since": gang.short_since, "traits": gang.traits,
    }


def find_text(column, int32_t first, int32_t end, text):
    """Where a range of an object array holds this very object, or -1."""
    cdef PyObject** texts = <PyObject**>address(column)
    while first < end and texts[first] != <PyObject*>text:
        first += 1
    return first if first < end else -1


def find_placeholder(Workspace kernel, ranks, int32_t leaf, int32_t rank):
    """The leaf's placeholder of a rank, or its first for a negative rank. -1 if there is none."""
    cdef State* s = kernel.state()
    cdef int32_t* rank_of = <int32_t*>address(ranks)
    cdef int32_t pod = s.parts[leaf].first_pod, end = s.parts[leaf].end_pod
    if 0 <= rank < end - pod and rank_of[pod + rank] == rank:
        pod += rank
    while pod < end and not ((rank < 0 or rank_of[pod] == rank) and s.pods[pod].flags & PLACEHOLDER):
        pod += 1
    return pod if pod < end else -1


def update(Workspace kernel, int32_t index, int32_t state, int32_t flags, double started, double run_time):
    """Change a pod that keeps its node, or goes on waiting. What it asks for stays the same."""
    cdef State* s = kernel.state()
    cdef Pod* pod = &s.pods[index]
    cdef bint holds_room = pod.state >= LEAVING
    cdef int32_t gained = flags & ~pod.flags
    cdef uint32_t events = s.header.pending_events
    if holds_room:
        remove_pod(s, index)
    pod.flags, pod.started, pod.run_time = flags, started, run_time
    if holds_room:
        set_pod(s, index, pod.node, state)
        s.header.pending_events = events  # it takes just what it gave back, which helps no gang
        if upsets_guesses(s, pod):
            guess_cards(s, pod.node)
        if s.header.minimum_run_time:
            note_freed(s, pod.node)  # it may now leave sooner
    if gained & UNANNOUNCED:
        s.gangs[pod.gang].unannounced += 1
        s.unschedulable[pod.gang].clock = 0


def stop_waiting(Workspace kernel, int32_t index):
    """The gang's last pod has been seen bound."""
    kernel.state().gangs[index].blocked = NOTHING_TO_PLACE


def adopted_pods_fit(Workspace kernel, int32_t index):
    """Whether the gang's turn will let its pods keep the nodes that they took over from placeholders."""
    cdef State* s = kernel.state()
    select_option(s, index, s.gangs[index].option)
    return adopted_pods_have_room(s)
