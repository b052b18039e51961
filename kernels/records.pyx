"""NumPy dtypes of the records, taken from their one definition in records.pxd."""

import numpy as np

cdef double blank[64]

NEED_DTYPE = np.asarray(<Need[:1]><Need*>blank).dtype
REQUEST_DTYPE = np.asarray(<Request[:1]><Request*>blank).dtype
CHARGE_DTYPE = np.asarray(<Charge[:1]><Charge*>blank).dtype
TAG_DTYPE = np.asarray(<Tag[:1]><Tag*>blank).dtype
MARK_DTYPE = np.asarray(<Mark[:1]><Mark*>blank).dtype
RULE_DTYPE = np.asarray(<Rule[:1]><Rule*>blank).dtype
POD_DTYPE = np.asarray(<Pod[:1]><Pod*>blank).dtype
PART_DTYPE = np.asarray(<Part[:1]><Part*>blank).dtype
FIT_DTYPE = np.asarray(<Fit[:1]><Fit*>blank).dtype
OPTION_DTYPE = np.asarray(<Option[:1]><Option*>blank).dtype
GANG_DTYPE = np.asarray(<Gang[:1]><Gang*>blank).dtype
OUTCOME_DTYPE = np.asarray(<Outcome[:1]><Outcome*>blank).dtype
UNSCHEDULABLE_DTYPE = np.asarray(<Unschedulable[:1]><Unschedulable*>blank).dtype
QUOTA_NODE_DTYPE = np.asarray(<QuotaNode[:1]><QuotaNode*>blank).dtype
QUEUE_DTYPE = np.asarray(<Queue[:1]><Queue*>blank).dtype
HARD_LIMIT_DTYPE = np.asarray(<HardLimit[:1]><HardLimit*>blank).dtype
BUDGET_DTYPE = np.asarray(<Budget[:1]><Budget*>blank).dtype
EVICTION_DTYPE = np.asarray(<Eviction[:1]><Eviction*>blank).dtype
HEADER_DTYPE = np.asarray(<Header[:1]><Header*>blank).dtype
ASK_DTYPE = np.asarray(<Ask[:1]><Ask*>blank).dtype
CARD_DTYPE = np.asarray(<Card[:1]><Card*>blank).dtype
NODE_CARDS_DTYPE = np.asarray(<NodeCards[:1]><NodeCards*>blank).dtype
BINDING_DTYPE = np.asarray(<Binding[:1]><Binding*>blank).dtype
