"""`nlc audit`: the wrong labels, near-duplicates and strays of a data set, in one call or one by one."""

from nlc.auditing.functions import WrongLabels, find_wrong_labels, strays
from nlc.auditing.result import Audit
from nlc.auditing.run import audit
from nlc.similarity import near_duplicates

__all__ = ["Audit", "WrongLabels", "audit", "find_wrong_labels", "near_duplicates", "strays"]
