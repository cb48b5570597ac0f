"""The nodes that a cluster has, and those that its autoscaler may still start."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import yaml

from patray.errors import UsageError

HEAD = "node:__internal_head__"
"""The resource that only the head has."""
VARIABLE = "PATRAY_NODE_TYPES"
_OPTION = "--autoscaling-config="


@dataclass(frozen=True)
class NodeType:
    cpus: int
    gpus: int
    count: int
    """How many there can be at once."""


@dataclass(frozen=True)
class Capacity:
    """What the cluster has, or can grow to."""

    nodes: tuple[NodeType, ...]

    @staticmethod
    def of(live: Iterable[Mapping[str, float]], planned: Iterable[NodeType]) -> "Capacity":
        """`live` has each running node's resources. Workers of a planned type are counted by that type."""
        types = [node for node in planned if node.count and (node.cpus or node.gpus)]
        shapes = {(node.cpus, node.gpus) for node in types}
        for has in live:
            shape = int(has.get("CPU", 0)), int(has.get("GPU", 0))
            if shape not in shapes or HEAD in has:
                types.append(NodeType(*shape, 1))
        return Capacity(tuple(types))

    @property
    def cpus(self) -> int:
        return sum(node.cpus * node.count for node in self.nodes)

    @property
    def gpus(self) -> int:
        return sum(node.gpus * node.count for node in self.nodes)

    def fits(self, cpus: float = 1, gpus: float = 0) -> int:
        """How many workers of this size can run at once. Each must fit on one node."""
        return sum(
            node.count
            * min(int(has // needs) for has, needs in [(node.cpus, cpus), (node.gpus, gpus)] if needs)
            for node in self.nodes
        )


def named_node_types() -> list[NodeType] | None:
    """The worker types in $PATRAY_NODE_TYPES, for an autoscaler that has no file, such as KubeRay's."""
    if not (text := os.environ.get(VARIABLE)):
        return None
    try:
        return [_node_type(group, group["max_workers"]) for group in yaml.safe_load(text)]
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
        raise UsageError(f"{VARIABLE} must look like [{{CPU: 16, GPU: 1, max_workers: 8}}]") from None


def autoscaler_node_types(session: str) -> list[NodeType]:
    """The worker types in the file that this Ray session's autoscaler reads. Call it on the head.

    Ray has no call that lists them: open-source Ray never fills its own `get_cluster_config`.
    """
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        files = [word.removeprefix(_OPTION) for word in words if word.startswith(_OPTION)]
        if files and any(session in word for word in words):
            config = yaml.safe_load(Path(process.cwd(), Path(files[0]).expanduser()).read_bytes())
            most, groups = config.get("max_workers", 2), config.get("available_node_types", {})
            return [
                _node_type(group.get("resources", {}), min(group.get("max_workers", most), most))
                for name, group in groups.items()
                if name != config.get("head_node_type") or group.get("max_workers")
            ]
    return []


def _node_type(resources: Mapping[str, Any], count: int) -> NodeType:
    return NodeType(int(resources.get("CPU", 0)), int(resources.get("GPU", 0)), int(count))
