"""Numeric columns with empty cells or heavy tails: their encoding, and what attackers can do to them."""

import io
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import KEY, quick
from profile_helpers import COUNT, EDGES, table
from profile_helpers import NODES as PROFILES

import attacks
import robustgraph as rg
from robustgraph.data.units import Decoder
from robustgraph.graphs.sparse import dense
from robustgraph.scenario import Scenario

RNG = np.random.default_rng(0)
NODES = PROFILES[["id", "label", "split", "plan"]].assign(
    age=np.where(np.arange(COUNT) % 7 == 3, np.nan, RNG.integers(18, 80, COUNT)),
    volume=np.where(np.arange(COUNT) % 9 == 4, np.nan, np.round(RNG.lognormal(5, 3, COUNT), 2)),
    refunds=np.where(np.arange(COUNT) % 3 == 0, np.round(RNG.lognormal(2, 3, COUNT)), 0),
)
NUMBERS = ["age", "volume", "refunds"]
DATA = rg.read_dataset(EDGES, NODES)
AGE, AGE_MARK = 3, 4


def matrix(dataset):
    return np.asarray(dense(dataset.graph().features))


def column(name, dataset=DATA):
    return next(column for column in dataset.columns if column.name == name)


def test_a_gap_is_marked_and_filled_from_the_training_nodes_alone():
    gaps, known = NODES["age"].isna(), NODES["age"][NODES["split"] == "train"].dropna()
    assert known.quantile(0.3) < column("age").fill < known.quantile(0.7)
    np.testing.assert_array_equal(matrix(DATA)[:, AGE_MARK], gaps)
    stood_in = matrix(DATA)[gaps, AGE] * column("age").scale + column("age").offset
    np.testing.assert_allclose(stood_in, column("age").fill, rtol=1e-6)
    older = rg.read_dataset(EDGES, NODES.assign(age=NODES["age"] + 900 * (NODES["split"] != "train")))
    assert column("age", older).fill == column("age").fill


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "#N/A", "NaN", "NULL", "-"])
def test_a_gap_is_one_however_it_is_written(gap):
    written = pd.read_csv(io.StringIO(NODES.to_csv(index=False, na_rep=gap)), dtype=str, na_filter=False)
    np.testing.assert_array_equal(matrix(rg.read_dataset(EDGES, written)), matrix(DATA))


def test_a_column_that_only_one_class_fills_in_is_refused():
    with pytest.raises(rg.InputError, match=r"'loss' gives the label away.*ignore_columns"):
        rg.read_dataset(EDGES, NODES.assign(loss=PROFILES["amount"].where(NODES["label"] == "fraud")))


HEAVY = {
    "amounts": RNG.lognormal(5, 3, 400),
    "balances": RNG.standard_cauchy(400) * 100,
    "typo": np.append(RNG.normal(40, 10, 399), 1e9),
    "mostly zeros": RNG.lognormal(0, 3, 400) * (RNG.random(400) < 0.3),
}


@pytest.mark.parametrize("name", HEAVY)
@pytest.mark.parametrize("as_vector", [False, True])
def test_a_heavy_tail_leaves_the_bulk_spread_out_and_in_order(name, as_vector):
    values = HEAVY[name]
    cells = (
        list(np.column_stack([values, values, values.max() * RNG.random((400, 3))])) if as_vector else values
    )
    nodes = pd.DataFrame({"id": range(400), "label": np.arange(400) % 2, "f": cells})
    found = matrix(rg.read_dataset(pd.DataFrame({"source": [0], "target": [1]}), nodes))[:, 0]
    assert np.ptp(np.quantile(found[values != 0], [0.25, 0.75])) > 0.15
    assert (np.diff(found[np.argsort(values)]) >= 0).all()


def test_a_saved_model_encodes_new_rows_as_in_training(tmp_path):
    rg.save_model(tmp_path / "model", rg.SavedModel("gcn", {}, None, DATA.class_names, DATA.columns, {}))
    columns = rg.load_model(tmp_path / "model").columns
    later = NODES.assign(split="test")
    later.loc[30:, NUMBERS] = np.nan, 1e9, np.nan
    read = rg.read_dataset(EDGES, later, columns=columns)
    np.testing.assert_array_equal(matrix(read)[:30], matrix(DATA)[:30])
    np.testing.assert_array_equal(matrix(read)[30, AGE : AGE_MARK + 1], matrix(DATA)[3, AGE : AGE_MARK + 1])
    assert "'refunds' is empty for 10 nodes" in (told := " ".join(read.notes)) and "cannot tell" in told


def test_a_model_of_format_1_keeps_its_linear_scaling_and_refuses_a_gap():
    folder = Path(__file__).parent / "samples" / "f320390"
    columns = rg.load_model(folder / "models" / "nodes-gcn.safetensors").columns
    nodes = pd.read_csv(folder / "nodes.csv").assign(age=lambda nodes: 3.0 ** np.arange(len(nodes)))
    fresh = rg.read_dataset(folder / "edges.csv", nodes)
    assert fresh.columns[0].knee
    expected = (nodes["age"] - columns[0].offset) / columns[0].scale
    np.testing.assert_allclose(matrix(fresh.encoded_as(columns))[:, 0], expected, rtol=1e-6)
    with pytest.raises(rg.InputError, match="'age' is empty for 1 node, and the model has no value"):
        rg.read_dataset(folder / "edges.csv", nodes.assign(age=nodes["age"].shift()), columns=columns)


class Linear(rg.MethodVictim):
    """Scores each node by the sum of all rows, and gives class 0 a lead that no edit overcomes."""

    def scores(self, graph, key):
        edges = graph.adjacency
        total = (1 + edges.degrees()) @ (graph.features @ self.params) / 100
        return jax.numpy.zeros((graph.num_nodes, 2)).at[:, 1].set(total - 12)


def attacked(attack, scenario, slope, folder):
    """Runs an attack, applies its files with pandas, and checks that those give the attacked graph."""
    aim, victim = rg.Labelled.select(np.zeros(COUNT, int), [25]), Linear(rg.GCN(), jax.device_put(slope))
    objective = rg.objective_for(victim, "evasion", aim, attack.victim_loss)
    knowledge = rg.Knowledge(DATA.labels(), aim, objective, domain=DATA.domain)
    found = attack(KEY, DATA.graph(), knowledge, scenario.threat(attack, DATA))[0]
    rg.write_perturbation(folder, DATA, found)
    files = [folder / name for name in ("flips.csv", "injected.csv", "feature_edits.csv")]
    nodes = NODES.astype(object).set_index("id", drop=False)
    for node, name, _, new in table(files[2]).to_numpy() if files[2].exists() else ():
        nodes.loc[node, name] = new
    nodes = pd.concat([nodes, table(files[1])]) if files[1].exists() else nodes
    nodes = nodes.assign(**{name: pd.to_numeric(nodes[name]) for name in NUMBERS}).reset_index(drop=True)
    rows = np.asarray(dense(found.apply(DATA.graph()).features))
    np.testing.assert_array_equal(matrix(rg.read_dataset(EDGES, nodes, columns=DATA.columns)), rows)
    loaded = DATA.perturbed(rg.read_perturbation(DATA, *(file if file.exists() else None for file in files)))
    np.testing.assert_array_equal(matrix(loaded), rows)
    for name in NUMBERS:
        np.testing.assert_array_equal(loaded.raw_features[name], nodes[name])
        assert nodes[name].dropna().between(NODES[name].min(), NODES[name].max()).all()
        assert (nodes[name].dropna().round(2 * (name == "volume")) == nodes[name].dropna()).all()
    filled = nodes[NUMBERS].fillna({name: column(name).fill for name in NUMBERS})
    np.testing.assert_allclose(Decoder(DATA)(rows), filled, rtol=1e-6, atol=0)
    return nodes, rows


@pytest.mark.parametrize("radius", [0.2, 1])
@pytest.mark.parametrize("in_mark", [-3, 0.5, 3])
def test_an_attacker_fills_a_gap_in_or_leaves_one_wherever_that_is_best(radius, in_mark, tmp_path):
    slope = np.zeros(DATA.features.shape[1], np.float32)
    slope[[AGE, AGE_MARK]] = 1, in_mark
    scenario, age = Scenario(mutable=["age"], feature_radius=radius), column("age")
    rows = attacked(attacks.Feature(steps=6), scenario, slope, tmp_path)[1]
    values = np.append(np.arange(NODES["age"].min(), NODES["age"].max() + 1), age.fill)
    worth = (values - age.offset) / age.scale + in_mark * (np.arange(len(values)) == len(values) - 1)
    reach, start = radius * np.ptp(values), NODES["age"].fillna(age.fill).to_numpy()
    best = np.where(np.abs(values - start[:, None]) <= reach, worth, -np.inf).max(axis=1)
    np.testing.assert_allclose(rows @ slope, best, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_edits_keep_to_the_budget_and_the_radius_in_the_users_units(seed, tmp_path):
    slope = np.random.default_rng(seed).normal(size=DATA.features.shape[1]).astype(np.float32)
    scenario = Scenario(mutable="all", feature_radius=0.1, feature_budget=30)
    nodes = attacked(attacks.Feature(steps=8), scenario, slope, tmp_path)[0]
    assert len(table(tmp_path / "feature_edits.csv")) == 30
    for name in NUMBERS:
        moved = (nodes[name].fillna(column(name).fill) - NODES[name].fillna(column(name).fill)).abs()
        assert moved.max() <= 0.1 * (NODES[name].max() - NODES[name].min())


@pytest.mark.parametrize("attack", [quick(attacks.Inject()), attacks.PGDInjection(steps=30)])
@pytest.mark.parametrize("in_mark", [-5, 5])
def test_a_new_node_leaves_a_cell_empty_only_where_that_helps(attack, in_mark, tmp_path):
    slope = np.full(DATA.features.shape[1], 0.5, np.float32)
    slope[AGE_MARK] = in_mark
    nodes = attacked(attack, Scenario(inject=3, inject_degree=2), slope, tmp_path)[0]
    assert nodes["age"][COUNT:].isna().tolist() == [in_mark > 0] * 3


def test_an_outside_models_slope_passes_through_the_logarithm():
    decoder, rows = Decoder(DATA), matrix(DATA).astype(np.float64)
    pulled, volume = decoder.pull_back(rows, np.ones((COUNT, 3), np.float32)), column("volume")
    x = NODES["volume"].fillna(volume.fill)
    np.testing.assert_allclose(
        pulled[:, 5], volume.scale * np.hypot(x - volume.centre, volume.knee), rtol=1e-3
    )
    assert not pulled[:, [0, 1, 2, AGE_MARK, 6]].any()
    np.testing.assert_array_equal(matrix(rg.unscaled(DATA)), decoder(rows))


def test_a_mutable_column_is_found_however_its_header_is_spelt_and_brings_its_mark():
    respelt = rg.read_dataset(EDGES, NODES.rename(columns={"age": "Stated Age"}))
    assert respelt.domain.named(["stated_age"], "accounts") == ((AGE, AGE_MARK), 1)
