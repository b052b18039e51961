"""Gang and topology-aware scheduling for GPU clusters."""

from gangpack.engine.config import Config
from gangpack.engine.errors import InputError
from gangpack.engine.model.batch import Batch

from ._plan import Plan
from ._scheduler import Scheduler, read, schedule
from ._simulation import simulate

__all__ = ["Batch", "Config", "InputError", "Plan", "Scheduler", "read", "schedule", "simulate"]
