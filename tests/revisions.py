"""Commits models, and changes them for the better or the worse."""

import json
import shutil

from helpers import DATA, FIX, edgelint, edit, git, graph_of, report

SINCE = ("--since", "HEAD", "--target", "xnnpack", "--executorch", "1.4")


def commit(folder=None):
    for command in ("init --initial-branch=main", "add --all", "commit -m Change"):
        git(*command.split(), cwd=folder)
    return git("rev-parse", "HEAD", cwd=folder).strip()


def fix_file(path):
    edgelint(path, *FIX)


def spoil(path):
    shutil.copyfile(DATA / "torch-2.13.pt2", path)


def clone_twice(path):
    """A second clone, from the line of the first."""

    def change(parsed):
        graph = graph_of(parsed)
        index = next(n for n, node in enumerate(graph["nodes"]) if node["name"] == "clone")
        first = json.loads(json.dumps(graph["nodes"][index]).replace('"clone"', '"more"'))
        graph["nodes"][index]["inputs"][0]["arg"]["as_tensor"]["name"] = "more"
        graph["nodes"].insert(index, first)
        graph["tensor_values"]["more"] = graph["tensor_values"]["clone"]

    edit(path, change)


def comparison(*arguments):
    (model,) = report(*arguments)["models"]
    return model["comparison"]
