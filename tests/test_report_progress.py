"""The time left, on a clock that the test moves."""

import re

import pytest

from launch import terminal
from robustgraph import progress


def estimates(capsys, seconds, weights=None):
    """Runs steps that take `seconds`, and returns each time left that was shown, with the true one."""
    now, shown = 0.0, []
    with terminal.showing_progress(lambda: now):
        for step in progress.track(seconds, "work", weights):
            if found := re.search(r"(\d+):(\d\d):(\d\d) left", capsys.readouterr().err):
                hours, minutes, rest = map(int, found.groups())
                shown.append((3600 * hours + 60 * minutes + rest, sum(seconds) - now))
            now += step
    return shown


@pytest.mark.parametrize(
    ("seconds", "weights"),
    [
        pytest.param([30] + [0.6] * 250, None, id="the first step compiles"),
        pytest.param([12] * 4 + [90] * 4, [1] * 4 + [7.5] * 4, id="cheap steps come first"),
        pytest.param([30, 12] + [300] * 4, [0.1, 0.1] + [100] * 4, id="a cheap second step compiles too"),
        pytest.param([0] * 5 + [400, 100, 100, 100], [0] * 5 + [1] * 4, id="a run resumes"),
        pytest.param([60] + [20] * 3000, None, id="many hours"),
    ],
)
def test_every_time_left_that_is_shown_is_true(capsys, seconds, weights):
    shown = estimates(capsys, seconds, weights)
    assert shown and [said for said, _ in shown] == pytest.approx([true for _, true in shown], 0.05, 1.01)
    assert shown[0][1] > sum(seconds[1:]) / 4


def test_the_compiling_step_alone_gives_no_estimate(capsys):
    assert estimates(capsys, [100, 15]) == []


def test_an_announcement_reaches_the_terminal_only_through_a_listener(capsys):
    progress.announce("unheard")
    with terminal.showing_progress():
        progress.announce("About [b]3 minutes.")
    assert capsys.readouterr().err == "About [b]3 minutes.\n"


def test_weights_must_match_the_steps():
    with pytest.raises(ValueError, match="zip"):
        list(progress.track("abc", "work", [1, 2]))
