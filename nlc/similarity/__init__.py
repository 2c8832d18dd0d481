"""Which samples resemble each other, and which are copies. Plain functions of tensors."""

from nlc.similarity.duplicates import near_duplicates
from nlc.similarity.groups import copy_groups
from nlc.similarity.neighbours import nearest
from nlc.similarity.scaling import standardized

__all__ = ["copy_groups", "near_duplicates", "nearest", "standardized"]
