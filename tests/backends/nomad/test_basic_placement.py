import json


async def test_the_shared_cases_that_count_bookings(lyon, shared_data):
    cases = json.loads((shared_data / "cases/placement.json").read_text())["cases"]
    counting = [case for case in cases if case["mode"] == "basic"]
    assert counting
    for case in counting:
        await lyon.offer(case["id"], cpu=100, instances=[node["name"] for node in case["nodes"]])
        wish = {"on": f"lyon/{case['id']}", "cpu": 1, "during": "10:00-11:00"}
        for node in case["nodes"]:
            for _ in range(node["services"]):
                await lyon.book(**wish, selected_instances={wish["on"]: node["name"]})
        assert (await lyon.check(**wish)).bookings[0].instance == case["expected_first"]
