"""The workload kinds. A new one is a module with a Kind, and a `member` function that recognises its pods."""

from ..kubernetes.membership import Recognizer
from . import coscheduling, deployment, jobset, leaderworkerset, mpijob, pytorchjob, ray, statefulset, trainjob

KINDS = (
    jobset.KIND,
    leaderworkerset.KIND,
    pytorchjob.KIND,
    mpijob.KIND,
    *trainjob.KINDS,
    *ray.KINDS,
    statefulset.KIND,
    deployment.KIND,
    coscheduling.KIND,
)

#: A kind comes before any that it is built on.
RECOGNIZERS: tuple[Recognizer, ...] = (
    jobset.member,
    leaderworkerset.member,
    pytorchjob.member,
    mpijob.member,
    ray.member,
    statefulset.member,
    deployment.member,
)
