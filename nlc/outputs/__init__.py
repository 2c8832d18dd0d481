"""What a run shows and leaves behind: its result, the functions that write it, and callbacks."""

from nlc.outputs.curves import SampleHistory, TestCurve
from nlc.outputs.result import Result
from nlc.outputs.run_folder import RunFolder
from nlc.outputs.writing import write_results

__all__ = ["Result", "RunFolder", "SampleHistory", "TestCurve", "write_results"]
