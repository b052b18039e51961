"""The workload kinds. A new one is a declaration, or a module with a Kind and a `member` function for its pods."""

from ..kubernetes.membership import Recognizer
from . import coscheduling, declared, deployment, jobset, kubeflow, leaderworkerset, ray, statefulset, trainjob

DECLARED = kubeflow.TRAINING

KINDS = (
    jobset.KIND,
    leaderworkerset.KIND,
    *(each.kind for each in DECLARED),
    kubeflow.MPI_KIND,
    *trainjob.KINDS,
    *ray.KINDS,
    statefulset.KIND,
    *deployment.KINDS,
    coscheduling.KIND,
)

#: A kind comes before any that it is built on.
RECOGNIZERS: tuple[Recognizer, ...] = (
    jobset.member,
    leaderworkerset.member,
    declared.recognizer(DECLARED),
    kubeflow.mpi_member,
    ray.member,
    statefulset.member,
    deployment.member,
)
