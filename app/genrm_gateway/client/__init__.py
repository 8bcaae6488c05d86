"""The trainer's side: group identity, the HTTP clients and trainer adapters."""

from genrm_gateway.client.async_client import AsyncClient
from genrm_gateway.client.blocking import Client
from genrm_gateway.client.groups import Group, make_groups
from genrm_gateway.client.results import CohortStatus, Score, ScoredGroup
from genrm_gateway.client.trl import TrlReward

__all__ = ["AsyncClient", "Client", "CohortStatus", "Group", "Score", "ScoredGroup", "TrlReward", "make_groups"]
