"""The tables that the engine returns."""

import pyarrow as pa

_TEXT, _COUNT, _AMOUNT, _REAL = pa.string(), pa.int32(), pa.int64(), pa.float64()


def _schema(texts: str, **others: pa.DataType) -> pa.Schema:
    return pa.schema([(name, others.get(name, _TEXT)) for name in texts.split()])


BINDINGS = _schema("namespace pod uid gang pod_set rank node gpus", rank=_COUNT, gpus=pa.list_(_COUNT))
DEVICES = _schema("namespace pod gang node claim request driver pool device")
EVICTIONS = _schema("namespace pod uid gang node preemptor reason")
GANGS = _schema(
    "namespace name kind queue flavors state placed running minimum desired domain spans reason message expected_start",
    flavors=pa.map_(_TEXT, _TEXT),
    placed=_COUNT,
    running=_COUNT,
    minimum=_COUNT,
    desired=_COUNT,
    expected_start=_REAL,
)
WARNINGS = _schema("kind namespace name message")
CAPACITY = _schema("shape level domain nodes pods", nodes=_COUNT, pods=_AMOUNT)
CAPACITY_SUMMARY = _schema("shape level domains with_room most", domains=_COUNT, with_room=_COUNT, most=_AMOUNT)
QUEUES = _schema(
    "kind namespace name parent depth flavor resource quota limit used borrowed share waiting state",
    depth=_COUNT,
    quota=_AMOUNT,
    limit=_AMOUNT,
    used=_AMOUNT,
    borrowed=_AMOUNT,
    share=_REAL,
    waiting=_COUNT,
)
MOVES = _schema("goal namespace pod gang source target gpus stalled gain", gpus=_AMOUNT, stalled=_AMOUNT)
GPUS = _schema(
    "model level domain gpus free stranded fragmented", gpus=_AMOUNT, free=_REAL, stranded=_REAL, fragmented=_REAL
)
OBSTACLES = _schema("reason message")
FUNNEL = _schema(
    "pod_set flavor rule removed nodes pods examples",
    removed=_COUNT,
    nodes=_COUNT,
    pods=_AMOUNT,
    examples=pa.list_(pa.string()),
)
DOMAINS = _schema(
    "pod_set level domain nodes needed room capacity lacks", nodes=_COUNT, needed=_COUNT, room=_COUNT, capacity=_COUNT
)
CHANGES = _schema("kind change confirmed evictions subjects", evictions=_COUNT, subjects=pa.list_(_TEXT))
FINDINGS = _schema("check subject message suspects", suspects=pa.list_(_TEXT))
PLACES = _schema("node domains gpus free", domains=pa.map_(_TEXT, _TEXT), gpus=_AMOUNT, free=_AMOUNT)
COMPARISON = _schema(
    "namespace name kind pods gpus domains broken_levels partial partial_gpu_seconds stranded"
    " planned_domains planned_stranded reason message",
    pods=pa.list_(_TEXT),
    gpus=_REAL,
    domains=pa.map_(_TEXT, _COUNT),
    broken_levels=_COUNT,
    partial=pa.bool_(),
    partial_gpu_seconds=_REAL,
    stranded=_REAL,
    planned_domains=pa.map_(_TEXT, _COUNT),
    planned_stranded=_REAL,
)
FORECAST = _schema(
    "namespace name kind queue position gpus expected_start expected_end behind reason message",
    position=_COUNT,
    gpus=_REAL,
    expected_start=_REAL,
    expected_end=_REAL,
    behind=pa.list_(_TEXT),
)
NOTES = _schema("note")
NEW_NODES = _schema("pool domain nodes gpus within_quota", nodes=_COUNT, gpus=_AMOUNT, within_quota=_COUNT)
BACKLOG = _schema("namespace name kind queue needs reason message")
