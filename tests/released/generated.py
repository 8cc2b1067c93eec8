"""Seeded requests of users and operators. The same seed and the same replies give the same requests."""

from datetime import UTC, datetime
from random import Random

MINUTE, HOUR = 60, 3600
PLACEMENTS = ["basic", "static", "dynamic"]
INSTANCES = ["a", "b", "c"]
INVALID = [
    {"start": "2020-01-01T00:00:00Z"},
    {"start": "2027-01-05T10:00:00"},
    {"end": "2020-01-01T00:00:00Z"},
    {"duration_s": -5},
    {"priority": 101},
    {"colour": "red"},
    {"hold": "yes"},
    {"scheduling_id": "nobody"},
    {"cron": "every day", "count": 2},
    {"cron": "0 * * * *"},
    {"cron": "0 * * * *", "count": 2, "timezone": "Mars/Olympus"},
    {"cron": "0 * * * *", "count": 2, "when_possible": True},
    {"count": 3},
    {"selected_instances": {"lyon/elsewhere": "a"}},
    {"workflow": None},
    {"workflow": {"steps": []}},
    {"workflow": {"steps": [{"id": "x", "resource": "gpu"}]}},
    {"workflow": {"steps": [{"id": "x", "resource": "lyon/gpu", "after": ["x"]}]}},
    {"workflow": {"steps": [{"id": "x", "resource": "lyon/gpu", "after": ["y"]}]}},
    {"workflow": {"steps": [{"id": "x", "resource": "lyon/gpu"}] * 2}},
    {"workflow": {"steps": [{"id": "x", "resource": "lyon/gpu", "demand": {"gpu": 0.5}}]}},
    {"workflow": {"steps": [{"id": "x", "resource": "lyon/gpu", "demand": {"memory": "lots"}}]}},
    {"workflow": {"steps": [{"id": "x", "resource": "lyon/gpu", "environment": "none"}]}},
]


def spell(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


class Users:
    """`world` has `now`, `call(kind, peer, method, path, body, key)` and `pass_time(seconds)`."""

    def __init__(self, seed, world):
        self.random = Random(seed)
        self.world = world
        self.peers = ["lyon", "paris", "nice"][: self.random.choice([2, 3])]
        # Waiters of two coordinators would race for freed capacity, and either may win.
        self.waiting_peer = self.random.choice(self.peers)
        self.held = []  # (peer, scheduling id), the latest last
        self.confirmed = []
        self.keyed = []  # the arguments of calls that had an idempotency key

    async def set_up(self):
        for peer in self.peers:
            for resource in ("gpu", "cpu", "disk"):
                await self.offer(peer, resource)
            if self.chance(0.8):
                grant = {"subject": "peers", "max_priority": self.pick(50, 100, 100)}
                await self.world.call("quota", peer, "PUT", "/v1/quotas/priority", grant)

    async def act(self):
        weights = {
            self.look: 22,
            self.hold: 9,
            self.book: 22,
            self.preempt: 6,
            self.check_again: 5,
            self.confirm: 5,
            self.change: 10,
            self.cancel: 5,
            self.repeat: 3,
            self.invalid: 3,
            self.stored_workflow: 1,
            self.quota: 2,
            self.maintenance: 3,
            self.resize: 1,
            self.evict: 1,
            self.wait: 5,
            self.read: 2,
        }
        await self.random.choices(list(weights), list(weights.values()))[0]()

    def chance(self, share):
        return self.random.random() < share

    def pick(self, *choices):
        return self.random.choice(choices)

    def peer(self):
        return self.random.choice(self.peers)

    def time(self):
        """Mostly on a grid, so that bookings meet end to start and tie."""
        quarter = int(self.world.now) // 900 + self.random.randint(1, 14)
        return quarter * 900 + (self.random.randint(-70, 70) if self.chance(0.15) else 0)

    def length(self):
        return self.pick(10, 15, 30, 30, 45, 60, 60, 90, 150) * MINUTE

    def demand(self, resource):
        if self.chance(0.1):
            return {}
        if resource == "disk":
            return {"storage": f"{self.pick(100, 300, 600)}GB"}
        if resource == "cpu":
            return {"cpu": self.pick("500m", 2, 4, 8), "memory": f"{self.pick(2, 8, 16)}Gi"}
        return {"gpu": self.pick(1, 1, 2, 2, 2, 3, 4, 4, 6), **({"cpu": 4} if self.chance(0.3) else {})}

    def workflow(self):
        anywhere, timed = self.chance(0.15), self.chance(0.7)

        def item(name, resource):
            peer = "*" if anywhere and self.chance(0.7) else self.pick("lyon", "lyon", self.peer())
            if self.chance(0.015):
                peer, resource = self.pick(("silent", resource), (peer, "missing"))
            return {"id": name, "resource": f"{peer}/{resource}", "demand": self.demand(resource)}

        steps = []
        for number in range(self.pick(1, 1, 1, 2, 2, 3, 4)):
            step = item(f"s{number}", self.pick("gpu", "gpu", "gpu", "cpu"))
            step["after"] = [earlier["id"] for earlier in steps if self.chance(0.6)]
            steps.append(step | ({"duration_s": self.length()} if timed or self.chance(0.3) else {}))
        storage = [
            item(f"d{number}", "disk") | {"used_by": [step["id"] for step in steps if self.chance(0.5)]}
            for number in range(self.pick(0, 0, 0, 0, 1, 2))
        ]
        return {"name": self.pick("", "train"), "steps": steps, "storage": storage}

    def request(self, peer):
        workflow, start = self.workflow(), self.time()
        body = {"workflow": workflow}
        if self.chance(0.85):
            body |= {"start": spell(start)} | ({"asap": True} if self.chance(0.04) else {})
        if self.chance(0.3 if all("duration_s" in step for step in workflow["steps"]) else 0.92):
            body |= self.pick({"duration_s": self.length()}, {"end": spell(start + self.length())})
        if self.chance(0.15):
            resource = self.random.choice(workflow["steps"])["resource"]
            body["selected_instances"] = {resource: self.pick("a", "a", "b", "c", 0, 0, 1)}
        if self.chance(0.25):
            body["preemption"] = True
        if self.chance(0.2):
            body["priority"] = self.pick(0, 10, 10, 50, 90)
        if peer == self.waiting_peer and self.chance(0.3):
            body["when_possible"] = True
        elif self.chance(0.12):
            body |= {"cron": self.pick("0 * * * *", "30 */2 * * *", "0 */3 * * *")}
            body |= self.pick({"count": 2}, {"count": 4}, {"until": spell(start + 7 * HOUR)})
            body |= {"skip_conflicts": self.chance(0.5), "timezone": self.pick(None, "Asia/Kolkata")}
            body |= {"end": None, "duration_s": self.pick(15, 30, 60) * MINUTE}
        return body

    def recent(self, schedulings):
        """A peer, an id and its path. With no scheduling yet, one that does not exist."""
        peer, scheduling_id = self.random.choice(schedulings[-6:] or [("lyon", "nobody")])
        return peer, scheduling_id, f"/v1/schedulings/{scheduling_id}"

    async def post(self, kind, peer, path, body):
        key = f"key-{len(self.keyed)}" if self.chance(0.3) else None
        if key:
            self.keyed.append((peer, path, body, key))
        return await self.world.call(kind, peer, "POST", path, body, key)

    async def look(self):
        peer = self.peer()
        await self.post("look", peer, "/v1/check", self.request(peer) | {"hold": False})

    async def hold(self, request=None):
        peer = self.peer()
        reply = await self.post("hold", peer, "/v1/check", request or self.request(peer))
        if "scheduling_id" in reply:
            self.held.append((peer, reply["scheduling_id"]))
            return True
        return False

    async def book(self, request=None):
        if await self.hold(request):
            await self.confirm([self.held.pop()])

    async def preempt(self):
        """Aim at a booking, since few requests meet one by chance on every instance."""
        if bookings := (await self.world.call("read", self.peer(), "GET", "/v1/bookings"))["items"]:
            target = self.random.choice(bookings)
            resource = target["resource"]
            step = {"id": "urgent", "resource": resource, "demand": self.demand(resource.partition("/")[2])}
            request = {
                "workflow": {"steps": [step]},
                "start": max(target["start"], spell(int(self.world.now) + 10 * MINUTE)),
                "duration_s": self.length(),
                "selected_instances": self.pick({}, {resource: target["instance"]}),
                "preemption": True,
                "priority": self.pick(None, 10, 90),
            }
            await self.pick(self.hold, self.book, self.book)(request)

    async def check_again(self):
        if self.chance(0.5):
            await self.hold()
        peer, scheduling_id, _ = self.recent(self.held[-1:] if self.chance(0.9) else self.confirmed)
        body = self.request(peer) | {"scheduling_id": scheduling_id, "hold": self.chance(0.7)}
        await self.post("check again", peer, "/v1/check", body)

    async def confirm(self, among=None):
        peer, scheduling_id, path = self.recent(among or self.held[-3:])
        body = {"revision": self.pick(1, 2)} if not among and self.chance(0.3) else None
        if (await self.post("confirm", peer, f"{path}/confirm", body)).get("state") == "confirmed":
            self.confirmed.append((peer, scheduling_id))

    async def change(self):
        peer, _, path = self.recent(self.confirmed if self.chance(0.9) else self.held)
        listed = await self.world.call("read", peer, "GET", "/v1/schedulings?state=confirmed")
        phase = self.pick("active", "active", "upcoming", "upcoming", None)
        if fitting := [each for each in listed["items"] if each["phase"] == phase]:
            path = f"/v1/schedulings/{self.random.choice(fitting)['scheduling_id']}"
        found = await self.world.call("read", peer, "GET", path)
        start, running = self.time(), found.get("phase") == "active"
        body = {"start": spell(start), "end": spell(start + self.length())}
        if "end" in found and self.chance(0.8 if running else 0.4):
            end = datetime.fromisoformat(found["end"]).timestamp()
            body = {"end": spell(end + self.pick(-20, -5, 15, 60) * MINUTE)}
        elif self.chance(0.6):
            del body[self.pick("start", "end", "end")]
        await self.world.call("change running" if running else "change", peer, "PATCH", path, body)

    async def cancel(self):
        peer, _, path = self.recent(self.confirmed if self.chance(0.8) else self.held)
        query = f"?occurrence={self.pick(0, 1)}" if self.chance(0.2) else ""
        await self.world.call("cancel", peer, "DELETE", path + query)
        await self.read()

    async def repeat(self):
        if self.keyed:
            peer, path, body, key = self.random.choice(self.keyed[-8:])
            if self.chance(0.2):
                path, body = "/v1/check", self.request(peer)
            await self.world.call("repeat key", peer, "POST", path, body, key)

    async def invalid(self):
        peer = self.peer()
        await self.post("invalid", peer, "/v1/check", self.request(peer) | self.random.choice(INVALID))

    async def stored_workflow(self):
        peer = self.peer()
        body = self.request(peer)
        await self.world.call("workflow", peer, "PUT", "/v1/workflows/stored", body.pop("workflow"))
        await self.post("stored check", peer, "/v1/workflows/stored/check", body)

    async def quota(self):
        peer, path = self.peer(), f"/v1/quotas/q{self.pick(1, 2)}"
        if self.chance(0.2):
            await self.world.call("quota", peer, "DELETE", path)
            return
        body = {
            "subject": self.pick("project:default", "project:default", "peers", f"peer:{self.peer()}"),
            "resource": self.pick(None, "gpu"),
        }
        body |= self.pick(
            {"max_concurrent": {"gpu": self.pick(2, 4, 6)}},
            {"max_concurrent": {"gpu": self.pick(4, 8), "cpu": 12}},
            {"max_duration_s": self.pick(1, 2) * HOUR},
            {"max_priority": self.pick(10, 50)},
        )
        await self.world.call("quota", peer, "PUT", path, body)

    async def maintenance(self):
        peer, path = self.pick("lyon", self.peer()), f"/v1/maintenance/m{self.pick(1, 2)}"
        if self.chance(0.2):
            await self.world.call("maintenance", peer, "DELETE", path)
            return
        start = self.time()
        body = {
            "resource": self.pick("gpu", "gpu", "gpu", "cpu", "disk"),
            "instance": self.pick(None, "a", "a", "a", "b"),
            "start": spell(start) if self.chance(0.9) else None,
            "end": spell(start + self.length()) if self.chance(0.9) else None,
            "force": self.chance(0.7),
        }
        await self.world.call("maintenance", peer, "PUT", path, body)
        await self.read()

    async def offer(self, peer, resource):
        def capacity():
            if resource == "disk":
                return {"storage": self.pick("1TB", "2TB")}
            if resource == "cpu":
                return {"cpu": self.pick(8, 16), "memory": self.pick("16Gi", "64Gi")}
            return {"gpu": self.pick(4, 4, 6, 8), "cpu": self.pick(8, 16)}

        body = {
            "kind": "storage" if resource == "disk" else "compute",
            "placement": self.random.choice(PLACEMENTS),
            "buffer_s": self.pick(0, 0, 60, 600),
            "instances": [
                {"id": name, "capacity": capacity(), "access": {"host": f"{peer}-{name}"}}
                for name in INSTANCES[: self.pick(1, 2, 2, 3)]
            ],
        }
        # Today a window goes with its instance, where the released program keeps it listed.
        kept = {None, *(instance["id"] for instance in body["instances"])}
        for window in (await self.world.call("windows", peer, "GET", "/v1/maintenance"))["items"]:
            if window["resource"] == f"{peer}/{resource}" and window.get("instance") not in kept:
                await self.world.call("maintenance", peer, "DELETE", f"/v1/maintenance/{window['id']}")
        await self.world.call("resource", peer, "PUT", f"/v1/resources/{resource}", body)

    async def resize(self):
        await self.offer(self.peer(), self.pick("gpu", "cpu"))

    async def evict(self):
        peer = self.peer()
        if bookings := (await self.world.call("read", peer, "GET", "/v1/bookings")).get("items"):
            await self.world.call("evict", peer, "DELETE", f"/v1/bookings/{self.pick(*bookings)['id']}")

    async def wait(self):
        await self.world.pass_time(self.pick(20, 100, 400, 900, 900, 1800, 2700))

    async def read(self, paths=("schedulings", "bookings")):
        for peer in self.peers:
            for path in paths:
                await self.world.call("read", peer, "GET", f"/v1/{path}?limit=1000")

    async def read_everything(self):
        await self.world.pass_time(1)
        await self.read(["schedulings", "bookings", "quotas", "maintenance", "resources", "events"])
