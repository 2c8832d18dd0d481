"""What a fit returns."""

from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from nlc.noise.verdict import Verdict
from nlc.outputs.findings import Finding


@dataclass(frozen=True)
class Result:
    """All that writers need beside the samples themselves."""

    verdict: Verdict  # on all training samples
    transition: Tensor
    classes: list[str]
    history: tuple[dict[str, Any], ...]  # the metrics of each epoch
    summary: dict[str, Any]
    findings: tuple[Finding, ...] = ()  # what an audit adds

    def with_summary(self, more: dict[str, Any]) -> "Result":
        return replace(self, summary=self.summary | more)
