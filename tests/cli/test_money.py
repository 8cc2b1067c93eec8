from decimal import Decimal

import pytest

from scheduler_svc.client import DoesNotFit

SITE = """
partnerships:
  alps: {members: [project:default, peer:paris], until: 2040-01-01 00:00}
resources:
  gpu:
    instances: [{id: "g[1-2]", capacity: {gpu: 8}}]
    tariffs:
      - {rates: {gpu: 2.50}, currency: eur}
      - {rates: {gpu: 1.100000001}, currency: EUR, partnership: alps, buying: Committed, strategy: per-day}
quotas:
  all: {subject: "project:*", max_hours: {gpu: 100}, max_spend: {EUR: 500.10}, period: Month}
"""
ASK = "--on local/gpu --gpu 2 --at '2031-03-04 10:00' --for 2h"


@pytest.fixture
def shop(run, tmp_path):
    (path := tmp_path / "site.yaml").write_text(SITE)
    ran = run("apply", path)
    assert (ran.code, ran.err) == (0, "")


def test_a_file_keeps_its_rates_exact_and_what_is_read_can_be_put_back(run, client, shop):
    def everything():
        return client.resource("gpu"), client.quota("all"), client.partnership("alps")

    resource, quota, partnership = before = everything()
    client.put_resource("gpu", next(client.resources()))
    client.put_resource("gpu", resource)
    client.put_quota("all", quota)
    client.put_partnership("alps", partnership)
    assert everything() == before
    assert (quota.max_spend, quota.period) == ({"EUR": "500.10"}, "month")
    assert run("show local/gpu").lines[-2:] == [
        "2.50 EUR per gpu-hour on_demand per_second",
        "1.100000001 EUR per gpu-hour alps committed per_day",
    ]


def test_answers_slots_and_lists_show_the_price(run, shop):
    assert run(f"check {ASK}").lines[-1] == "Price: 10.00 EUR."
    assert run(f"check {ASK} --buying committed --partnership alps").lines[-1] == "Price: 52.80 EUR."
    assert run(f"slots {ASK}").lines[1].endswith("10.00 EUR")
    booked = run(f"book {ASK} --nodes 2 --json").json["scheduling_id"]
    assert "Price: 20.00 EUR." in run(f"show {booked}").lines
    for listed in ("list --live", "list bookings"):
        assert "20.00 EUR" in run(listed).lines[1]


def test_a_selection_without_a_resource_is_for_the_whole_workflow(client, shop):
    steps = [{"id": "a", "resource": "local/gpu", "demand": {"gpu": 1}, "duration_s": 3600}]
    assert client.check({"steps": steps}, buying="committed").price == {"EUR": "26.40"}
    mixed = client.check({"steps": steps}, buying=1, partnership={"local/gpu": "alps"}, hold=True)
    assert mixed.price == {"EUR": "26.40"}
    with pytest.raises(DoesNotFit, match=r"The price is 2\.50 EUR"):
        client.book({"steps": steps}, max_price={"EUR": Decimal("2.49")})


def test_max_price_stops_a_booking_and_a_change(run, shop):
    dear = run(f"book {ASK} --max-price EUR=9.99")
    assert (dear.code, "The price is 10.00 EUR, and `max_price` is 9.99 EUR" in dear.out) == (3, True)
    booked = run(f"book {ASK} --max-price '10 eur' --json").json["scheduling_id"]
    assert run(f"extend {booked} --by 1h --max-price EUR=14").code == 3
    assert run(f"resize {booked} --gpu 3 --max-price EUR=14").code == 3
    assert "Price: 15.00 EUR." in run(f"extend {booked} --by 1h --max-price EUR=15").lines


def test_a_user_sees_what_is_left_and_a_month_is_billed(run, shop):
    run("quota set all --subject project:default --max-advance 3000d")
    assert run("quota list").lines[1] == "all project:default all 3000 d"
    run("quota remove all")
    run("quota set lab --subject project:default --max-hours gpu=1000 --max-spend EUR=90000")
    left = Decimal(run("quota list --json").json["items"][0]["left_to_spend"]["EUR"])
    run("book --on local/gpu --gpu 1 --at '2032-01-31 23:00Z' --for 3h")
    assert run("quota list").lines[1].endswith(f"gpu-hours, {left - Decimal('7.50')} EUR")
    assert run("report charges --month 2032-02 --group-by project,resource").lines == [
        "Earned: 2032-02 in UTC.",
        "Project Resource Amount",
        "default local/gpu 5.00 EUR",
        "Total: 5.00 EUR.",
    ]
    assert run("report charges --month 2032-01 --side spent --group-by peer --csv").lines == [
        "peer,currency,amount",
        "local,EUR,2.50",
    ]
    assert run("report charges --month 2032-12").lines == ["Nothing was earned: 2032-12 in UTC."]


def test_a_partnership_is_set_listed_and_removed(run):
    run("partnership set alps peer:paris user:ada --until '2040-01-01 00:00'")
    assert run("partnership list").lines[1] == "alps peer:paris, user:ada 2040-01-01 00:00"
    run("partnership remove alps")
    assert run("partnership list").lines == ["No partnerships."]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"check {ASK} --max-price 100", "CURRENCY=SUM, as in EUR=100"),
        (f"check {ASK} --max-price EUR=2,50", "with a point"),
        (f"check {ASK} --strategy weekly", "per_second"),
        ("quota set a --subject peers --max-hours gpu=many", "`max_hours.gpu` must be a number"),
        ("quota set a --subject peers --gpu 1 --period year", "--period goes with"),
        ("partnership set alps paris", "`peer:NAME`"),
        ("report charges --month 2027-13", "write it as 2027-01"),
        ("report charges --group-by team", "The choices are project, user, peer, resource"),
        ("report charges --by peer", "with --group-by"),
        ("report --side spent", "`report charges` only"),
    ],
)
def test_a_bad_flag_is_named(run, line, cause):
    ran = run(line)
    assert (ran.code, cause in " ".join(ran.err.split())) == (2, True), ran.err


def test_a_file_with_a_bad_rate_changes_nothing(run, client, tmp_path):
    (path := tmp_path / "site.yaml").write_text(SITE.replace("2.50", "'2,50'"))
    assert "resources.gpu: `tariffs[0].rates.gpu` must be a number" in run("apply", path).err
    assert not list(client.partnerships())
