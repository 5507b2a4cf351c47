"""Limits on what a model file may hold. docs/formats.md compares them with real models."""

from edgelint.errors import ModelError

MIB = 2**20

GRAPH_BYTES = 1024 * MIB  # the JSON of all of a file's programs
SIDE_MEMBER_BYTES = 256 * MIB  # sample inputs, and tables of weights
SUBGRAPH_DEPTH = 32
RANK = 64
MEMBERS = 100_000
DIRECTORY_BYTES = 16 * MIB
INFLATION = 500
INFLATION_APPLIES_FROM = 16 * MIB  # small members of zeros compress better, harmlessly
WEIGHT_INFLATION_APPLIES_FROM = 1024 * MIB
PTE_ITEMS = 5_000_000  # tables and vector elements visited in a .pte
DELEGATE_PORTS = 4096  # inputs and outputs of a blob whose graph is read
PTE_NODES_TO_FIX = 20_000  # in a method; its lifetimes take a bit for each pair of them


def check_rank(rank: int) -> None:
    if rank > RANK:
        raise ModelError(f"a tensor has {rank:,} dimensions, and the limit is {RANK}")
