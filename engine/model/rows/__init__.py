"""The rows that every dialect is turned into. The Arrow schemas of a Batch derive from these classes.

A row is keyed by kind, namespace and name. A kind carries its API group as kubectl writes it
(`Job.batch`, `PodGroup.scheduling.volcano.sh`); core kinds are bare (`Pod`). Rows refer to each other
by a *reference*, `kind/name`, which is looked up in the referrer's namespace and then cluster-wide.
Each row is made from one object alone: all joins happen in the engine, so order does not matter.

Amounts are exact integers: CPU in millicores, all else in whole units. Times are Unix seconds.
"""

from .admission import *
from .common import *
from .devices import *
from .gangs import *
from .nodes import *
from .policies import *
from .shapes import *
from .tables import *
from .volumes import *
