"""Injected nodes and feature edits are read by the rules of any other table."""

import numpy as np
import pytest
from profile_helpers import DATA, NODES

import robustgraph as rg
from robustgraph.data.synthetic import synthetic_dataset

EDITS = "node,column,old,new\nu3,amount,{amount},612.5\nu3,plan,{plan},équipe\nu4,logins,{logins},9\n".format(
    amount=NODES["amount"][3], plan=NODES["plan"][3], logins=NODES["logins"][4]
)
NEW = "id,label,amount,logins,verified,plan,is_a,is_b,score\nx,,480.25,11,1,équipe,0,1,0.5\n"
LINKS = "source,target,change\nx,u3,add\nu5,x,add\n"


def loaded(folder, edits=EDITS, new=NEW, links=LINKS, encoding="utf-8"):
    for name, text in (("flips", links), ("new", new), ("edits", edits)):
        (folder / f"{name}.csv").write_text(text, encoding)
    files = (folder / f"{name}.csv" for name in ("flips", "new", "edits"))
    return DATA.perturbed(rg.read_perturbation(DATA, *files, encoding=encoding))


def as_continental(text):
    return text.replace(",", ";").replace(".", ",")


def with_upper_header(text):
    header, _, rest = text.partition("\n")
    return f"{header.upper()}\n{rest}"


@pytest.mark.parametrize(
    ("saved", "encoding"),
    [
        (str, "utf-8"),
        (str, "cp1252"),
        (str, "utf-16"),
        (as_continental, "utf-8"),
        (with_upper_header, "utf-8"),
        (lambda text: text.replace(",", "\t"), "utf-8"),
        (lambda text: "Exported on Monday\n\n" + text.replace("\n", "\n\n"), "utf-8"),
    ],
)
def test_the_files_mean_the_same_however_they_are_saved(saved, encoding, tmp_path):
    dataset = loaded(tmp_path, saved(EDITS), saved(NEW), saved(LINKS), encoding)
    raw = dataset.raw_features
    assert (raw["amount"][3], raw["plan"][3], raw["logins"][4]) == (612.5, "équipe", 9)
    assert [values[-1] for values in raw.values()] == [480.25, 11, 1, "équipe", 0, 1, 0.5]
    assert dataset.ids[-1] == "x" and dataset.classes[-1] == -1
    assert dataset.pairs[dataset.pairs[:, 1] == 40].tolist() == [[3, 40], [5, 40]]
    untouched = np.setdiff1d(np.arange(40), [3, 4])
    np.testing.assert_array_equal(dataset.features[untouched], DATA.features[untouched])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"edits": "node,column,old,new\nu3,amount,1,2\n"}, "row 2 has the old value '1'"),
        ({"edits": "node,column,new\nu3,height,2\n"}, "row 2 names the column 'height'"),
        ({"edits": "node,column,new\nzz,amount,2\n"}, "row 2 names node 'zz'"),
        ({"edits": "node,column,new\nu3,amount,2\nu3,Amount,3\n"}, "row 3 edits the same cell as row 2"),
        ({"edits": "node,column,new\nu3,amount,much\n"}, "row 2 has 'much'"),
        ({"edits": "node,column,new\nu3,plan,gold\n"}, "'gold' in 'plan', which no real node has"),
        ({"edits": "node,value\nu3,2\n"}, "needs the columns node, column and new"),
        ({"new": NEW.replace("x,", "u7,")}, "'u7', which is a node of"),
        ({"new": NEW.replace("logins", "visits")}, "lacks 'logins'"),
        ({"new": NEW + "Total,,480.25,11,1,,0,1,0.5\n"}, "looks like a row of sums"),
        ({"links": LINKS + "x,u3,add\n"}, "row 4 repeats row 2"),
        ({"links": LINKS + "x,u9,remove\n"}, "does not exist"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(change, words, tmp_path):
    with pytest.raises(rg.InputError, match=words):
        loaded(tmp_path, **change)


def test_the_edges_of_new_nodes_need_the_nodes_and_the_nodes_their_edges(tmp_path):
    loaded(tmp_path)
    with pytest.raises(rg.InputError, match="give `injected` too"):
        rg.read_flips(tmp_path / "flips.csv", DATA)
    with pytest.raises(rg.InputError, match="needs `flips` too"):
        rg.read_perturbation(DATA, injected=tmp_path / "new.csv")


def test_a_vector_goes_by_its_components_and_numbered_nodes_are_numbered_on(tmp_path):
    words = synthetic_dataset(24, 3, 30, words=4, seed=0)
    graph, name = words.graph(), words.columns[0].name
    row, present = words.features[[2]].toarray(), int(words.features[[5]].indices[0])
    edits, new = (
        rg.FeatureEdits.create(graph, [5], [present], [0]),
        rg.InjectedNodes.create(graph, row, [(24, 1)]),
    )
    rg.write_perturbation(tmp_path, words, words.perturbation(()).with_node_edits(edits, new))
    assert (tmp_path / "feature_edits.csv").read_text().splitlines()[1] == f"5,{name}[{present}],1,0"
    assert (tmp_path / "flips.csv").read_text().splitlines()[1].startswith("24,1,add")
    found = rg.read_perturbation(
        words, *(tmp_path / f"{f}.csv" for f in ("flips", "injected", "feature_edits"))
    )
    expected = np.vstack([words.features.toarray(), row])
    expected[5, present] = 0
    np.testing.assert_array_equal(words.perturbed(found).features.toarray(), expected)
