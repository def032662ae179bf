"""One tree as text, as a Graphviz graph and as a web page."""

import html
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._engine import NodeRecord


@dataclass
class Line:
    """A node, in a list that runs depth first with the most visited children first."""

    index: int
    depth: int
    name: str
    principal: bool
    has_children: bool
    node: "NodeRecord"

    def figures(self) -> dict[str, str]:
        node = self.node
        figures = {"visits": str(node["visits"])}
        if self.depth > 0:
            figures["prior"] = f"{node['prior']:.3f}"
            figures["reward"] = f"{node['reward']:.4g}"
        if self.depth > 0 and node["discount"] == 0:
            return figures | {"value": "terminal"}
        return figures | {"value": f"{node['mean']:.4g}"}


def outline(
    nodes: "list[NodeRecord]", labels: list[str], chance: bool, played: int | None
) -> list[Line]:
    """The principal line starts with the action played, and then follows the most visits."""
    children = defaultdict(list)
    for index, node in enumerate(nodes):
        children[node["parent"]].append(index)

    lines = []
    stack = [(0, 0, True)]  # No recursion: a tree can be thousands of nodes deep.
    while stack:
        index, depth, principal = stack.pop()
        action = nodes[index]["action"]
        if depth == 0:
            name = "root"
        else:
            name = f"outcome {action}" if chance and depth % 2 == 0 else labels[action]
        below = sorted(
            children[index],
            key=lambda i: (-nodes[i]["visits"], -nodes[i]["prior"], nodes[i]["action"]),
        )
        lines.append(Line(index, depth, name, principal, bool(below), nodes[index]))
        for child in reversed(below):
            if depth == 0 and played is not None:
                leads = nodes[child]["action"] == played
            else:
                leads = child == below[0]
            stack.append((child, depth + 1, principal and leads))
    return lines


def _printable(name: str) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in name)


def as_text(lines: list[Line]) -> str:
    def row(line: Line) -> str:
        figures = " ".join(f"{name}={value}" for name, value in line.figures().items())
        star = "*" if line.principal else "-"
        return f"{'  ' * line.depth}{star} {_printable(line.name)}: {figures}"

    return "\n".join(map(row, lines))


def as_dot(lines: list[Line]) -> str:
    statements = ["digraph search {", "  rankdir=LR;", "  node [shape=box];"]
    for line in lines:
        name = _printable(line.name)
        for special, plain in (("\\", "\\\\"), ('"', '\\"'), ("&", "&amp;")):
            name = name.replace(special, plain)
        label = "\\n".join([name, *(f"{key} {value}" for key, value in line.figures().items())])
        weight = f"penwidth={3 if line.principal else 1}"
        statements.append(f'  n{line.index} [label="{label}", {weight}];')
        if line.depth > 0:
            statements.append(f"  n{line.node['parent']} -> n{line.index} [{weight}];")
    return "\n".join([*statements, "}"]) + "\n"


_STYLE = """<style>
.ez-tree { font: 14px/1.7 system-ui, sans-serif; white-space: nowrap; }
.ez-tree details > details, .ez-tree details > div { margin-left: 0.35em; padding-left: 1em;
  border-left: 1px solid #8885; }
.ez-tree summary { cursor: pointer; display: list-item; }
.ez-tree details > div::before { content: "•"; display: inline-block; width: 1.05em; opacity: 0.4; }
.ez-tree b { padding: 0.1em 0.4em; border-radius: 0.3em; font-weight: 500; }
.ez-tree .principal > b { background: #1f6feb; color: white; }
.ez-tree span { margin-left: 0.9em; font-variant-numeric: tabular-nums; }
.ez-tree i { font-style: normal; opacity: 0.6; }
.ez-tree meter { width: 5em; margin-left: 0.6em; }
</style>"""


class Page(str):
    """A web page, which a notebook shows in place."""

    def _repr_html_(self) -> str:
        return self[self.index("<style>") : self.rindex("</body>")]


def as_html(lines: list[Line]) -> Page:
    parts = []
    open_depth = 0
    for line in lines:
        parts.append("</details>" * (open_depth - line.depth))
        open_depth = line.depth + line.has_children
        share = line.node["visits"] / max(lines[0].node["visits"], 1)
        figures = (f"<span><i>{key}</i> {value}</span>" for key, value in line.figures().items())
        content = (
            f"<b>{html.escape(_printable(line.name))}</b>"
            f'<meter value="{share:.3f}" title="share of all visits"></meter>{"".join(figures)}'
        )
        mark = ' class="principal"' if line.principal else ""
        if line.has_children:
            opened = " open" if line.principal else ""
            parts.append(f"<details{opened}><summary{mark}>{content}</summary>\n")
        else:
            parts.append(f"<div{mark}>{content}</div>\n")
    parts.append("</details>" * open_depth)
    return Page(
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><title>Search tree</title>'
        f'</head><body>\n{_STYLE}\n<div class="ez-tree">\n'
        "<p>The principal line is blue. Click a node to open or close it.</p>\n"
        f"{''.join(parts)}</div>\n</body></html>\n"
    )
