"""The claims of arXiv 2602.09782, on a lab where its thresholds act and on one where they hardly do."""

from analysis.findings.experiment import Findings, Results
from experiments.flexible_control.chatty import on_chatty
from experiments.flexible_control.countdown import on_countdown


def findings(results: Results) -> Findings:
    return Findings.join("Flexible entropy control", [on_chatty(results), on_countdown(results)])
