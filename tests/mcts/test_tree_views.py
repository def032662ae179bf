import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
import torch
from toy_models import Table, flat_model, flat_root

import ez

NAMES = ['<script>alert("x")</script>', 'a\\n"]; b -> c &amp; \\', "two\nlines"]
SHOWN = [*NAMES[:2], "two\\nlines"]


@pytest.fixture
def tree():
    search = ez.GumbelSearch(num_simulations=9, discount=1)
    return search(flat_model(first_rewards=[0.0, 1, 0]), flat_root(), seed=0, keep_tree=True).tree


def test_text_shows_figures_worked_out_by_hand():
    logits = torch.tensor([0.25, 0.75]).log()
    model = flat_model(value=2.0, logits=logits, first_rewards=[0.0, 1.0])
    search = ez.PUCTSearch(num_simulations=2, discount=0.5)
    result = search(model, flat_root(logits=logits), explore=False, keep_tree=True)
    assert result.tree.to_text(0).splitlines() == [
        "* root: visits=3 value=1.167",  # The mean of 0, 1 + 2/2 and 1 + 2/4.
        "  * action 1: visits=2 prior=0.750 reward=1 value=1.5",
        "    * action 1: visits=1 prior=0.750 reward=0 value=2",
    ]


def test_the_principal_line_starts_with_the_action_played():
    table = Table.random()
    result = ez.GumbelSearch(num_simulations=12, discount=1)(table, table.root(), keep_tree=True)
    for row, action in enumerate(result.action):
        starred = [line for line in result.tree.to_text(row).splitlines() if "*" in line]
        assert starred[1].startswith(f"  * action {action}:")
        assert [line.index("*") for line in starred] == list(range(0, 2 * len(starred), 2))


def test_names_stay_text_in_a_listing(tree):
    text = tree.to_text(0, action_names=NAMES)
    assert len(text.splitlines()) == 10 and all(name in text for name in SHOWN)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        assert not {"src", "href"} & dict(attributes).keys()

    def handle_data(self, data):
        self.texts.append(data)


def test_names_stay_text_in_a_page(tree):
    source = tree.to_html(0, action_names=NAMES)
    page = Page(source)
    assert "script" not in page.tags and set(SHOWN) <= set(page.texts)
    assert page.tags.count("b") == 10 and page.tags.count("details") == source.count("</details>")
    for fragment in (source._repr_html_(), tree._repr_html_()):
        assert "html" not in Page(fragment).tags and "details" in Page(fragment).tags


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_names_stay_text_in_a_graph(tree):
    svg = subprocess.check_output(
        ["dot", "-Tsvg"], input=tree.to_dot(0, action_names=NAMES).encode()
    )
    drawing = ElementTree.fromstring(svg)
    assert len(drawing.findall(".//{*}g[@class='node']")) == 10
    assert set(SHOWN) <= {text.text for text in drawing.findall(".//{*}text")}


def test_a_very_deep_tree_can_be_shown():
    search = ez.PUCTSearch(num_simulations=1500, discount=1)
    tree = search(flat_model(1), flat_root(actions=1), keep_tree=True).tree
    assert tree.to_html(0).count("<details") == 1500


def test_bad_arguments_are_named(tree):
    with pytest.raises(ValueError, match="row must be between 0 and 0"):
        tree.to_text(1)
    with pytest.raises(ValueError, match="3 names"):
        tree.to_dot(0, action_names=["one"])
