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


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param([4] * 5 + [170], [4] * 14, id="one step holds a whole attack"),
        pytest.param([0.01] * 50, [11] * 50, id="stored results come first"),
    ],
)
def test_no_wild_estimate_follows_steps_that_belie_their_weights(capsys, before, after):
    shown = [(said, true) for said, true in estimates(capsys, before + after) if true <= sum(after)]
    assert [(said, true) for said, true in shown if not true / 2 < said < 2 * true] == []


def nested(capsys, inner_steps):
    """Runs inner steps of 3 seconds, and returns each line that was shown with the true seconds left."""
    now, lines = 0.0, []
    with terminal.showing_progress(lambda: now):
        for count in progress.track(inner_steps, "outer"):
            for step in progress.track(range(count), "inner"):
                if line := capsys.readouterr().err.strip():
                    lines.append((line, 3 * sum(inner_steps) - now, 3 * (count - step)))
                now += 3
    return lines


def seconds_left(line, name):
    found = re.search(rf"{name} \d+% 0:(\d\d):(\d\d) left", line)
    return found and 60 * int(found[1]) + int(found[2])


def test_nested_bars_each_count_their_own_time_down(capsys):
    lines = nested(capsys, [40] * 4)
    for line, outer, inner in lines:
        assert seconds_left(line, "outer") in (None, pytest.approx(outer, abs=1.01)), line
        assert seconds_left(line, "inner") in (None, pytest.approx(inner, abs=1.01)), line
    assert seconds_left(lines[-1][0], "inner") and seconds_left(lines[-1][0], "outer")


def test_an_outer_estimate_is_withdrawn_once_an_inner_one_refutes_it(capsys):
    lines = [line for line, outer, inner in nested(capsys, [30, 30, 30, 400]) if outer == inner]
    timed = [line for line in lines if (seconds_left(line, "inner") or 0) > 180]
    assert timed and not any(seconds_left(line, "outer") for line in timed)


def test_the_live_bars_show_the_time_left(capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    now = 0.0
    with terminal.showing_progress(lambda: now):
        for _ in progress.track(range(4), "outer"):
            progress.report("inner", 0, 1)  # a new bar redraws them all
            now += 60
    assert "0:02:00 left" in capsys.readouterr().err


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
