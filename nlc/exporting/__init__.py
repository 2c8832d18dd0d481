"""`nlc export`: a data set with its corrections, in the form in which it came."""

from nlc.exporting.run import Export, export

__all__ = ["Export", "export"]
