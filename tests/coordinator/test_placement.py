import asyncio

from tests.sites import iso

NODES = {"cpu": 16, "memory": "64Gi", "instances": ("a", "b", "c"), "placement": "dynamic"}
WISH = {"on": "lyon/pool", "cpu": 2, "memory": "8Gi", "duration_s": 3600}


def load(**cores):
    return {name: {"cpu": used, "memory": f"{4 * used}Gi"} for name, used in cores.items()}


async def test_live_load_decides_here_and_on_other_peers(federation, lyon, paris):
    await lyon.offer(**NODES)
    await lyon.put("/v1/resources/pool/usage", **load(a=12, b=1.5))
    await lyon.put("/v1/resources/pool/usage", **load(c=6))
    newcomer = await federation.site("nice")
    await federation.work()
    for site in (lyon, paris, newcomer):
        result = await site.check(**WISH)
        assert (result.bookings[0].instance, result.warnings) == ("b", [])


async def test_a_burst_does_not_all_land_on_the_idle_instance(federation, lyon, paris):
    await lyon.offer(**NODES)
    await lyon.put("/v1/resources/pool/usage", **load(a=4, b=0, c=4))
    await federation.work()
    held = await asyncio.gather(*(paris.hold(**WISH) for _ in range(5)))
    assert sorted(each.bookings[0].instance for each in held) == ["a", "b", "b", "b", "c"]


async def test_a_running_booking_counts_by_what_it_uses(federation, lyon):
    await lyon.offer(**NODES)
    await lyon.book(**WISH | {"cpu": 12, "memory": "48Gi"}, selected_instances={"lyon/pool": "c"})
    await federation.at("08:10")
    await lyon.put("/v1/resources/pool/usage", **load(a=5, b=5, c=1))
    assert (await lyon.check(**WISH)).bookings[0].instance == "c"


async def test_beyond_the_near_horizon_only_bookings_count(lyon):
    await lyon.offer(**NODES)
    await lyon.put("/v1/resources/pool/usage", **load(a=15, b=15, c=0))
    assert (await lyon.check(**WISH, start=iso("08:15"))).bookings[0].instance == "c"
    assert (await lyon.check(**WISH, start=iso("08:15:01"))).bookings[0].instance == "a"


async def test_missing_partial_or_stale_load_falls_back_to_basic_with_one_warning(federation, lyon):
    async def falls_back():
        result = await lyon.check(**WISH)
        return result.bookings[0].instance == "a" and len(result.warnings) == 1

    await lyon.offer(**NODES)
    assert await falls_back()
    await lyon.put("/v1/resources/pool/usage", **load(a=9, b=0), c={"cpu": 1})
    assert await falls_back()
    await lyon.put("/v1/resources/pool/usage", **load(c=9))
    assert not await falls_back()
    for time in ("08:01", "08:02"):
        await federation.at(time)
    assert await falls_back()


async def test_a_bad_measurement_names_its_cause(lyon):
    await lyon.offer(**NODES)
    for body, cause in (
        ({"z": {"cpu": 1}}, "`z`"),
        ({"a": {"cpu": -0.5}}, "`a.cpu`"),
        ({"a": {"cpu": "x"}}, "`a.cpu`"),
    ):
        assert cause in (await lyon.call("PUT", "/v1/resources/pool/usage", body, expect=400))["detail"]
    await lyon.call("PUT", "/v1/resources/nothing/usage", {}, expect=404)
