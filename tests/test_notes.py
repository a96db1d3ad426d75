"""A note is a sentence that keeps its kind, wherever it is stored."""

import copy
import dataclasses
import json
import pickle
from pathlib import Path

import pytest

import robustgraph as rg
from attacks import Random
from robustgraph import notes, report
from robustgraph.notes import Note

RELEASED = Path(__file__).parent / "samples/f320390/results.json"
LOUD = Note.warning("loud", "mind the gap.")


def described(told):
    return [(note.kind, note.level, str(note)) for note in told]


def test_a_note_prints_and_joins_as_its_sentence(capsys):
    print(LOUD, Note("quiet", "Fine."))
    assert capsys.readouterr().out == "Warning: mind the gap. Fine.\n" == " ".join([LOUD, "Fine.\n"])


@pytest.mark.parametrize(
    "travel",
    [
        copy.deepcopy,
        lambda told: pickle.loads(pickle.dumps(told)),
        lambda told: notes.from_json(json.loads(json.dumps(notes.to_json(told)))),
    ],
)
def test_kind_and_level_survive(travel):
    told = [LOUD, Note.self_check("masked", "look."), Note("quiet", "Fine.")]
    assert described(travel(told)) == described(told)


@dataclasses.dataclass(frozen=True)
class Talkative(Random):
    def __call__(self, *arguments, **keywords):
        flips, info = super().__call__(*arguments, **keywords)
        return flips, info | {"notes": ["Warning signs are only words.", LOUD]}


def test_users_notes_reach_the_results_also_from_stored_cells(tmp_path):
    dataset = rg.load_dataset("synthetic").noting("From my warehouse.")
    audit = rg.Audit(dataset, methods=rg.GCN(epochs=2), attack=Talkative(), budgets=[2], seeds=1)
    for results in (audit.run(tmp_path), audit.run(tmp_path), rg.load_results(tmp_path)):
        assert {
            (notes.OTHER, "remark", "From my warehouse."),
            (notes.OTHER, "remark", "Warning signs are only words."),
            ("loud", "warning", "Warning: mind the gap."),
        } <= set(described(results.notes))
        assert {type(text) for text in results.content["notes"]} == {str}
        assert "Note: Warning signs" in repr(results) and "\nWarning: mind" in repr(results)
    assert {"resumed", notes.SYNTHETIC} <= {note.kind for note in results.notes}


def test_released_results_open_whole_and_make_a_report():
    stored, results = json.loads(RELEASED.read_bytes()), rg.load_results(RELEASED)
    for section in stored.keys() - {"format_version", "rows", "notes", "dataset"}:
        assert results.content[section] == stored[section]
    assert all(old.items() <= new.items() for old, new in zip(stored["rows"], results.rows, strict=True))
    assert stored["dataset"].items() <= results.content["dataset"].items()
    assert len(results.notes) == 4 and results.notes[:2] == stored["notes"][:2]
    assert "70.8" in report.files(results.content)["report.html"].decode()


def test_released_notes_get_the_kinds_that_their_wording_stood_for(tmp_path):
    told = {
        "This graph is synthetic. It shows how the tool works.": (notes.SYNTHETIC, "remark"),
        "1,200 flips were applied to the graph first.": (notes.FLIPS_APPLIED, "remark"),
        "Not run: meta-pgd on pro-gnn.": (notes.NOT_RUN, "remark"),
        "Warning: the gradients of gcn may be masked.": ("masked-gradients", "self-check"),
        "Warning: there are no validation nodes.": (notes.OTHER, "warning"),
    }
    (tmp_path / "results.json").write_text(json.dumps(json.loads(RELEASED.read_bytes()) | {"notes": [*told]}))
    assert {note: (note.kind, note.level) for note in rg.load_results(tmp_path).notes} == told
