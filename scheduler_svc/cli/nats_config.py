"""`nats-config`: who may publish and read what, so that NATS vouches for the sender in each subject.

Replies are allowed by inbox, not with `allow_responses`. That option lets a user publish on any reply subject
that it is sent, and a peer could send itself such a message. It also expires before a slow reply.
"""

import json
import os
import sys
from collections import defaultdict
from pathlib import Path
from typing import Annotated

from msgspec import Struct
from typer import Option

from scheduler_svc.cli.options import as_usage_error
from scheduler_svc.cli.output import printable
from scheduler_svc.model.errors import Invalid, Misconfigured
from scheduler_svc.model.names import require_id

PREFIX = "scheduler.v1"

Grant = tuple[str, str]  # a user, and the peer that it deals with


class Rights(Struct):
    publish: set[str] = set()
    subscribe: set[str] = set()


def nats_config(
    peer: Annotated[list[str], Option(metavar="ID", help="A peer of the federation. May be repeated.")],
    service: Annotated[
        list[str] | None,
        Option(metavar="NAME[@PEER]", help="May book as the project NAME, at PEER or all. May be repeated."),
    ] = None,
    events: Annotated[
        list[str] | None,
        Option(metavar="NAME@PEER", help="May read the events of all projects of PEER. May be repeated."),
    ] = None,
    keys: Annotated[
        Path, Option(metavar="FOLDER", help="Has NAME.pub for each user. A new user also gets NAME.nk there.")
    ] = Path("nats-keys"),
) -> None:
    """Print a NATS server's authorization block for a federation.

    It holds public keys, and no secret. Peers can write to each other's inboxes but cannot read them, and
    each request names a reply subject with 128 random bits, so only the peer that was asked can answer.
    """
    with as_usage_error("--peer"):
        peers = [require_id(each.strip(), "ID") for each in peer]
    with as_usage_error("--service"):
        services = [grant for each in service or () for grant in _grants(each, peers, default=peers)]
    with as_usage_error("--events"):
        readers = [grant for each in events or () for grant in _grants(each, peers, default=[])]
    users = [_user(name, _key(keys, name), each) for name, each in _rights(peers, services, readers).items()]
    print("authorization {", "  users = [", *users, "  ]", "}", sep="\n")


def _grants(text: str, peers: list[str], default: list[str]) -> list[Grant]:
    name, at, peer = (part.strip() for part in text.partition("@"))
    if require_id(name, "NAME") in peers:
        raise Invalid(f"{name} is a peer, and the two would share one inbox: choose another name")
    if peer not in peers and (at or not default):
        raise Invalid(f"Write {name}@PEER, where PEER is one of {', '.join(peers)}")
    return [(name, each) for each in ([peer] if at else default)]


def _rights(peers: list[str], services: list[Grant], readers: list[Grant]) -> dict[str, Rights]:
    users: dict[str, Rights] = defaultdict(Rights)
    for peer in peers:
        news = (f"events.{peer}.*", f"notices.{peer}.*")
        own = (f"planner.{peer}", f"usage.{peer}", *news, f"peer.*.{peer}.>")
        heard = ("planner.*", "usage.*", f"peer.{peer}.>", f"api.{peer}.>")
        users[peer].publish |= {f"{PREFIX}.{subject}" for subject in own}
        users[peer].publish |= {f"_INBOX.{other}.>" for other in peers if other != peer}
        users[peer].subscribe |= {f"_INBOX.{peer}.>", *(f"{PREFIX}.{subject}" for subject in heard)}
    for name, peer in services:
        users[name].publish.add(f"{PREFIX}.api.{peer}.{name}.*")
        users[name].subscribe.add(f"_INBOX.{name}.>")
        users[peer].publish.add(f"_INBOX.{name}.>")
    for name, peer in readers:
        users[name].subscribe |= {f"{PREFIX}.events.{peer}.>", f"{PREFIX}.notices.{peer}.>"}
    return users


def _user(name: str, key: str, rights: Rights) -> str:
    def rule(subjects: set[str]) -> str:
        listed = ",\n".join(f"          {json.dumps(subject)}" for subject in sorted(subjects))
        # To NATS, an empty list allows everything.
        return f"{{ allow: [\n{listed}\n        ] }}" if subjects else '{ deny: [">"] }'

    return f"""    # {name}
    {{
      nkey: {key}
      permissions: {{
        publish: {rule(rights.publish)}
        subscribe: {rule(rights.subscribe)}
      }}
    }}"""


def _key(folder: Path, name: str) -> str:
    """The public key is kept apart, so that the seed can go to its owner and be deleted here."""
    from scheduler_svc.bus import credentials

    public, seed = folder / f"{name}.pub", folder / f"{name}.nk"
    try:
        if not public.exists():
            if not seed.exists():
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                with open(seed, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                    print(credentials.new_seed(), file=file)
                print(printable(f"Wrote {seed}. Give it to {name} alone."), file=sys.stderr)
            public.write_text(credentials.public_key(str(seed)) + "\n")
    except OSError as error:
        raise Misconfigured(f"Cannot keep keys in {folder}: {error.strerror}") from None
    return credentials.public_key(str(public))
