"""The keys that the lab adds to a config."""

from typing import Annotated

from pydantic import Field, NonNegativeInt

from rft.settings import Settings


class PathsSettings(Settings):
    nodes: Annotated[int, Field(ge=16, le=512)] = 40
    """The toy task Paths: the nodes of its graph."""
    edges: Annotated[int, Field(ge=2, le=15)] = 4
    """The edges out of each node."""
    hops: Annotated[int, Field(ge=2, le=32)] = 5
    """The longest path that counts. `rollout.max_new_tokens` must be at least as large."""
    skew: Annotated[float, Field(ge=0, le=10)] = 1.5
    """The warm start's walks take a node's edges in proportion to 1 / rank^skew."""
    guided: Annotated[float, Field(ge=0, le=1)] = 0.2
    """The share of the warm start's demonstrations that follow a shortest path."""
    warm_start: Annotated[int, Field(ge=20)] = 600
    """The warm start's steps."""


class LabSettings(Settings):
    seed: NonNegativeInt = 0
    own_warm_start: bool = True
    """The seed also decides a toy task's warm start. If false, all seeds start from the model of seed 0."""
    paths: PathsSettings = PathsSettings()

    @property
    def warm_start_seed(self) -> int:
        return self.seed if self.own_warm_start else 0
