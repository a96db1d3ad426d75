"""GraphML as graph editors write it."""

import pytest

from robustgraph import InputError, read_dataset

KEYS = '<key id="k" for="node" attr.name="label"/><key id="g" for="node" yfiles.type="nodegraphics"/>'
EDGES = '<edge source="a" target="b"/><edge source="c" target="d"/>'


@pytest.fixture
def read(tmp_path):
    def read(body, keys=KEYS, **options):
        (tmp_path / "g.graphml").write_text(
            '<graphml xmlns="http://graphml.graphdrawing.org/xmlns" xmlns:y="http://www.yworks.com/xml/graphml">'
            f'{keys}<graph edgedefault="undirected">{body}</graph></graphml>'
        )
        return read_dataset(tmp_path / "g.graphml", **options)

    return read


def data(**values):
    return "".join(f'<data key="{key}">{value}</data>' for key, value in values.items())


def nodes(ids="abcd", more=lambda index: ""):
    return "".join(f'<node id="{id}">{data(k="pq"[at % 2])}{more(at)}</node>' for at, id in enumerate(ids))


def shape(index):
    caption = f"<y:NodeLabel>{'uuvv'[index]}<y:LabelModel/></y:NodeLabel>"
    return data(
        g=f'<y:ShapeNode><y:Geometry x="{index}" y="5"/><y:Fill color="#F00"/>{caption}</y:ShapeNode>'
    )


def test_nested_graphs_are_flattened(read):
    inner = f'<node id="box"><graph>{nodes("cd")}<edge source="c" target="d"/></graph></node>'
    dataset = read(
        f'{nodes("a")}<node id="b">{data(k="q")}<graph>{inner}</graph></node><edge source="a" target="c"/>'
    )
    assert dataset.ids.tolist() == list("abcd")
    assert (dataset.pairs.tolist(), dataset.classes.tolist()) == ([[0, 2], [2, 3]], [0, 1, 0, 1])


def test_yeds_drawing_is_neither_label_nor_feature(read):
    dataset = read(nodes(more=shape) + EDGES)
    assert (dataset.class_names, dataset.has_features) == (("p", "q"), False)
    captioned = "".join(f'<node id="{id}">{shape(at)}</node>' for at, id in enumerate("abcd"))
    assert read(captioned + EDGES, KEYS.partition("/>")[2]).class_names == ("u", "v")


def test_gephis_layout_is_no_feature_but_a_users_x_is(read):
    drawn = ("r", "g", "b", "x", "y", "size")
    keys = "".join(f'<key id="{name}" for="node" attr.name="{name}" attr.type="float"/>' for name in drawn)
    keys += '<key id="k" for="node" attr.name="label"/><key id="d0" for="node" attr.name="age"/>'
    body = nodes(more=lambda at: data(d0=at, **dict.fromkeys(drawn, at))) + EDGES
    assert [column.name for column in read(body, keys).columns] == ["age"]
    assert len(read(body, keys, ignore_columns=[]).columns) == 7
    own = read(nodes(more=lambda at: data(x=at)) + EDGES, KEYS + '<key id="x" for="node" attr.name="x"/>')
    assert [column.name for column in own.columns] == ["x"]


@pytest.mark.parametrize("domain", ['for="all"', 'for="node"', ""])
def test_a_default_fills_the_gaps(read, domain):
    key = f'<key id="s" {domain} attr.name="score" attr.type="double"><default>0.5</default></key>'
    dataset = read(nodes(more=lambda at: data(s=-1) * (at == 1)) + EDGES, KEYS + key)
    assert dataset.features.ravel().tolist() == [0.5, -1, 0.5, 0.5]


def test_directed_and_undirected_edges_may_mix(read):
    dataset = read(nodes() + EDGES + '<edge source="c" target="b" directed="true"/>')
    assert dataset.pairs.tolist() == [[0, 1], [1, 2], [2, 3]]
    assert "The edges' directions are ignored. `directed=True` keeps them." in dataset.notes


def test_an_attribute_may_be_the_id(read):
    body, keys = nodes(more=lambda at: data(n=f"user{at}")) + EDGES, KEYS + '<key id="n" attr.name="name"/>'
    dataset = read(body, keys, id_column="name")
    assert (dataset.ids.tolist(), dataset.has_features) == (["user0", "user1", "user2", "user3"], False)


@pytest.mark.parametrize(
    ("more", "cause"), [("<hyperedge/>", "hyperedge"), ("</graph><graph>", "second graph")]
)
def test_what_cannot_be_read_is_not_skipped(read, more, cause):
    with pytest.raises(InputError, match=cause):
        read(nodes() + EDGES + more)
