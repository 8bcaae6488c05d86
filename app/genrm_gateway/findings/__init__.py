"""What is wrong with a run, and whose fault it is. Computed here once: the page and `status` only draw it."""

from genrm_gateway.findings.models import Card, Finding, Report, Sign
from genrm_gateway.findings.signs import RECENT_COHORTS
from genrm_gateway.findings.snapshot import Note, ProfileSnapshot, ReplicaState, Snapshot, WaitingCohort
from genrm_gateway.findings.summary import report

__all__ = [
    "RECENT_COHORTS",
    "Card",
    "Finding",
    "Note",
    "ProfileSnapshot",
    "ReplicaState",
    "Report",
    "Sign",
    "Snapshot",
    "WaitingCohort",
    "report",
]
