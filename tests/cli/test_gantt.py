"""Flexible plans on the command line, and their charts."""

import json
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import pytest
from rich.cells import cell_len

from scheduler_svc.cli.gantt import chart_of, show_chart
from scheduler_svc.model.booking import BookingView
from scheduler_svc.model.check import CriticalPath, Transfer, Wait
from tests.sites import at, step
from tests.waiting import until

TEN = "--at '2100-01-04 10:00'"
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(autouse=True)
def eighty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


@pytest.fixture
def write(tmp_path):
    def write(*steps):
        (path := tmp_path / "pipeline.json").write_text(json.dumps({"steps": steps}))
        return path

    return write


def hour(name, *after, gpus=8, seconds=3600):
    return step("local/gpu", {"gpu": gpus}, id=name, duration_s=seconds, after=after)


def rows(text):
    cells = (line.split("|") for line in text.splitlines() if line.endswith("|"))
    return {name.strip(): bars for name, bars, _ in cells}


def test_check_and_show_draw_the_same_waits_and_critical_path(run, client, write):
    run("book --on local/gpu --at '2100-01-04 11:00' --for 1h")
    file = write(hour("a", gpus=4), hour("b", "a"), hour("c", gpus=4))
    client.put_workflow("stored", json.loads(file.read_text()))

    checked, stored = (run(f"check --flexible {TEN}", each) for each in (file, "stored"))
    shown = run("show", run(f"book --flexible {TEN} --json", file).json["scheduling_id"])

    for each in (checked, stored, shown):
        assert rows(each.out) == {
            "a": "#" * 25 + " " * 51,
            "c": "=" * 25 + " " * 51,
            "b": " " * 25 + "." * 25 + "#" * 26,
        }
        assert "Critical path: 2 of 3 steps, 2 h running, 1 h waiting." in each.lines


def test_the_service_gives_the_waits_and_the_critical_path_of_a_flexible_plan(client):
    client.book({"steps": [hour("other")]}, start=at("2100-01-04 11:00"))
    steps = [hour("a", gpus=4), hour("b", "a"), hour("c", gpus=4, seconds=60)]

    held = client.hold({"steps": steps}, layout="flexible", start=at("2100-01-04 10:00"))

    for each in (held, client.scheduling(held.scheduling_id)):
        assert each.waits == [Wait(step="b", start=at("2100-01-04 11:00"), end=at("2100-01-04 12:00"))]
        assert each.critical_path == CriticalPath(
            steps=["a", "b"], running_s=7200, waiting_s=3600, transfer_s=0
        )


def test_a_transfer_has_its_own_row_and_is_no_wait(capsys):
    def booking(name, peer, start, end):
        return BookingView(step=name, resource=f"{peer}/gpu", start=at(start), end=at(end), demand={})

    sent = Transfer(step="a", source="lyon", target="nice", bytes=10**9, start=at("11:00"), end=at("12:00"))
    bookings = [booking("a", "lyon", "10:00", "11:00"), booking("b", "nice", "13:00", "14:00")]
    show_chart(chart_of(bookings, [sent], {"a": [], "b": ["a"]}))

    printed = capsys.readouterr().out
    assert rows(printed)["a > nice"] == " " * 17 + ">" * 17 + " " * 35
    assert rows(printed)["b"] == " " * 34 + "." * 17 + "#" * 18
    assert "2 h running, 1 h waiting, 1 h in transfer." in printed


@pytest.mark.parametrize("is_chain", [False, True])
def test_900_steps_fit_on_a_screen_and_all_are_in_the_svg(run, write, tmp_path, is_chain):
    names = [f"{'align_the_reads_of_the_sample' if n % 2 else '並べ替え' * 5}_{n}" for n in range(900)]
    steps = [hour(name, *names[n - 1 : n] * is_chain, gpus=1) for n, name in enumerate(names)]

    out = run(f"check --flexible {TEN}", write(*steps), "--svg", tmp_path / "plan.svg").out

    chart = out.split("\n\n")[1].splitlines()
    assert len(chart) <= 33
    assert {cell_len(line) for line in chart if line.endswith("|")} == {80} == {max(map(cell_len, chart))}
    titles = ElementTree.parse(tmp_path / "plan.svg").iter(f"{SVG}title")
    assert sorted(each.text.split(":")[0] for each in titles) == sorted(names)


def test_names_stay_text(run, write, tmp_path):
    names = ["<script>&amp;</script>", "[red]\x1b[2J\uffff"]
    out = run(f"check --flexible {TEN}", write(*map(hour, names)), "--svg", tmp_path / "plan.svg").out

    assert "\x1b" not in out
    assert list(rows(out)) == [names[0], "[red]\\x1b[2J\uffff"]
    texts = {each.text for each in ElementTree.parse(tmp_path / "plan.svg").iter(f"{SVG}text")}
    assert texts >= {names[0], "[red]\\x1b[2J\\uffff"}


def test_one_step_and_json_have_no_chart(run, write, tmp_path):
    assert len(run(f"check --on local/gpu {TEN} --for 1h").lines) == 3
    line, file = f"check --flexible {TEN} --json", write(hour("a"), hour("b"))
    assert run(line, file, "--svg", tmp_path / "plan.svg").out == run(line, file).out
    assert (tmp_path / "plan.svg").exists()


def test_an_svg_that_cannot_be_saved_says_why(run, write, tmp_path):
    nowhere = run(f"check {TEN} --hold", write(hour("a")), "--svg", tmp_path / "gone" / "plan.svg")
    assert (nowhere.code, "Cannot write" in nowhere.err, "To keep it" in nowhere.out) == (1, True, True)
    busy = run(f"check {TEN}", write(hour("a")), "--svg", tmp_path / "plan.svg")
    assert (busy.code, "there is no plan" in busy.err) == (3, True)


def test_max_wait_puts_off_the_predecessor(run, client, write):
    run("book --on local/gpu --at '2100-01-04 11:00' --for 1h")
    file = write(hour("a"), hour("b", "a"))
    assert "10:00 to 13:00" in run(f"check --flexible {TEN} --max-wait 1h", file).lines[0]
    assert "12:00 to 14:00" in run(f"check --flexible {TEN} --max-wait 0", file).lines[0]
    asked = {"layout": "flexible", "start": "2100-01-04 09:00Z", "max_wait_s": timedelta(minutes=59)}
    assert client.check(json.loads(file.read_text()), **asked).start == at("2100-01-04 11:00")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("check w --max-wait 1h", "goes with --flexible"),
        ("check w --flexible --max-wait 5", "not a length"),
        ("check w --flexible --for 1h", "the steps make the end"),
        ("book w --flexible --preempt", "not both"),
        ("book --on local/gpu --flexible", "goes with a workflow"),
    ],
)
def test_flags_that_do_not_go_together_are_named(run, line, cause):
    ran = run(line)
    assert (ran.code, cause in ran.err) == (2, True)


def test_a_move_says_what_stayed(run, client):
    soon = datetime.now(UTC) + timedelta(seconds=1)
    mine = client.book({"steps": [hour("a"), hour("b", "a")]}, layout="flexible", start=soon).scheduling_id
    until(lambda: client.scheduling(mine).phase == "active")

    run(f"move {mine} --to '2100-01-04 10:00'")

    assert run(f"move {mine} --to 15:00").lines[-1] == (
        "1 of 2 steps had started and stayed in place. "
        "The rest was planned again, and begins at 2100-01-04 15:00."
    )


def test_a_move_that_cannot_be_says_why(run, write):
    mine = run(f"book --flexible {TEN} --json", write(hour("a"), hour("b", "a"))).json["scheduling_id"]
    assert run(f"move {mine} --to 12:00").lines[-1].endswith("The first starts at 2100-01-04 12:00.")
    run("book --on local/gpu --at '2100-01-05 00:00'")

    refused = run(f"move {mine} --to '2100-01-06 10:00'")

    assert refused.code == 3
    assert refused.lines == [
        "Busy: no plan from 2100-01-06 10:00 Europe/Paris on. Nothing has changed.",
        "The step 'a' finds no gap on local/gpu.",
    ]
