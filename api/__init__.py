"""Gang and topology-aware scheduling for GPU clusters."""

from gangpack.engine.config import Config
from gangpack.engine.errors import InputError
from gangpack.engine.model.batch import Batch

from ._cluster import Cluster
from ._plan import Plan
from ._scheduler import Scheduler, read, schedule
from ._simulation import simulate

__all__ = ["Batch", "Cluster", "Config", "InputError", "Plan", "Scheduler", "read", "schedule", "simulate"]
