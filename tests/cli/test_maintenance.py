"""Maintenance of many instances, from the command line and from a file."""

import pytest

from tests.cli.test_clusters import SITE

ADD = "maintenance add m --on hpc"
NINE = "--at '2030-01-07 09:00'"


@pytest.fixture(autouse=True)
def apply(run, tmp_path):
    def apply(text):
        (tmp_path / "site.yaml").write_text(text)
        return run("apply", tmp_path / "site.yaml")

    assert apply(SITE).code == 0
    return apply


def book(run, flags):
    return run(f"book --on local/hpc --gpu 8 {NINE} {flags} --json").json["scheduling_id"]


def test_a_range_closes_its_instances(run):
    said = run(f"{ADD} --instance 'g[01-03],g08' {NINE} --for 2h").out
    assert said.startswith("Maintenance m closes local/hpc (g[01-03,08]): 2030-01-07 09:00 to 11:00")
    assert run("maintenance list").lines[1] == "m local/hpc g[01-03,08] 2030-01-07 09:00 11:00"
    checks = [run(f"check --on local/hpc --gpu 8 --nodes {nodes} {NINE} --for 1h") for nodes in (4, 5)]
    assert [each.code for each in checks] == [0, 3]


def test_a_dry_run_names_who_is_hit(run):
    tied, movable = book(run, "--where rack=r1 --for 1h"), book(run, "--nodes 3 --same rack --for 1h")
    lines = run(f"{ADD} --where rack=r1 {NINE} --for 2h --dry-run").lines
    assert lines[0] == "Maintenance m would close local/hpc (rack=r1):"
    moved, preempted = (lines[n + 2] for n, line in enumerate(lines) if line.startswith("--force would"))
    assert moved.startswith(f"{movable} default confirmed local/hpc g[05-07] 3")
    assert preempted.startswith(f"{tied} default confirmed local/hpc g01")
    assert (lines[-1], run("maintenance list").lines) == ("Nothing has changed.", ["No maintenance."])


def test_it_rolls_from_the_soonest_start(run):
    book(run, "--instance g04 --for 3h")
    assert run(f"{ADD} --where rack=r1 {NINE} --for 1h --rolling 3 --soonest").lines[:4] == [
        "Maintenance m closes local/hpc (rack=r1), 3 at a time:",
        "Start End Instance",
        "2030-01-07 11:00 12:00 g[01-03]",
        "2030-01-07 12:00 13:00 g04",
    ]


def test_it_repeats_in_the_users_zone_through_the_last_day(run):
    lines = run(f"{ADD} --instance g08 {NINE} --for 1h --cron '0 9 * * *' --until 2030-01-20").lines
    assert lines[-2].startswith("And 2 more, up to 2030-01-20 09:00 to 10:00")
    listed = run("maintenance list").lines[1]
    assert listed == "m local/hpc g08 2030-01-07 09:00 10:00 at '0 9 * * *' in Europe/Paris"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--instance 'g[04-01]'", "reversed range"),
        ("--instance 'g[1-99999]'", "more than 10,000"),
        ("--instance g01 --where rack=r1", "not both"),
        ("--where rack", "LABEL=VALUE"),
        ("--rolling 2", "--for"),
        ("--soonest --until 2030-01-01", "--for"),
        ("--count 2", "go with --cron"),
        ("--cron @daily --count 2", "--for"),
        ("--cron @daily --for 1h", "--count or --until"),
        ("--cron @daily --for 1h --count 2 --soonest", "not both"),
    ],
)
def test_a_mistake_in_the_flags_names_its_cause(run, flags, cause):
    ran = run(f"{ADD} {flags}")
    assert (ran.code, cause in ran.err) == (2, True), ran.err


def test_a_file_takes_ranges_and_rules_and_skips_what_is_over(run, apply):
    ran = apply("""
maintenance:
  fans: {resource: hpc, instances: ["g[01-02]", g08], start: 2030-01-07 08:00, end: 16:00}
  past: {resource: hpc, rolling: 2, start: 2020-01-07 08:00, end: 09:00}
  racks: {resource: hpc, where: {rack: r2}, start: 2030-02-01, duration_s: 3600, soonest: yes}
  weekly: {resource: hpc, instance: "g[03-04]", start: 2030-03-01,
    duration_s: 60, cron: 0 6 * * mon, until: 2030-03-11}
""")
    assert ran.lines[1] == "Skipped maintenance past, which is over"
    planned = run("maintenance list --json").json["items"]
    assert [(w["start"], w["instances"]) for each in planned for w in each["windows"]] == [
        ("2030-01-07T07:00:00Z", "g[01-02,08]"),
        ("2030-01-31T23:00:00Z", "g[05-07]"),
        ("2030-03-04T05:00:00Z", "g[03-04]"),
        ("2030-03-11T05:00:00Z", "g[03-04]"),
    ]
