"""Petabytes for a month are more than 64 bits of byte-seconds, and their price is of millionths."""

from tests.operating.test_backup import restored, run
from tests.sites import iso

PETABYTES = 100 * 10**15 + 1
BUDGET = 10**20 + 1  # byte-hours
FEBRUARY = {"from": iso("2027-02-01 00:00"), "to": iso("2027-03-01 00:00")}


async def test_they_survive_mongodb_retirement_and_a_restore(federation, new_store, tmp_path):
    lyon = await federation.site("lyon", store=new_store("mongo"), snapshot_after=1)
    await lyon.offer(storage=PETABYTES, tariffs=[{"rates": {"storage": "1000"}, "currency": "IDR"}])
    await lyon.put("/v1/quotas/tape", subject="project:default", max_hours={"storage": str(BUDGET)})
    await lyon.book(storage=PETABYTES, start=FEBRUARY["from"], end=FEBRUARY["to"])

    async def require_exact_sums():
        quota = await lyon.call("GET", "/v1/quotas/tape")
        assert quota["max_hours"] == {"storage": BUDGET}
        assert quota["used_hours"] == {"storage": PETABYTES * 672}
        assert (await lyon.put("/v1/quotas/tape", **quota))["etag"] == quota["etag"]
        [row] = await lyon.items("/v1/reports/charges", **FEBRUARY)
        assert row["amount"] == "67200000000000.000672"
        april = {"start": iso("2027-04-01 00:00"), "end": iso("2027-05-01 00:00")}
        assert (await lyon.hold(storage=PETABYTES, **april)).status == "over_quota"

    await require_exact_sums()
    for time in ("00:00", "00:10", "00:20"):
        await federation.at(f"2027-03-02 {time}")
    assert not lyon.peer.ledger.state.owned
    await lyon.restart()
    await require_exact_sums()
    for kind in ("sqlite", "mongo"):
        await run("backup", tmp_path / "backup", "--store", lyon.settings.store)
        lyon = await restored(lyon, tmp_path / "backup", new_store(kind))
        await require_exact_sums()
