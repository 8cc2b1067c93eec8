import json
import tomllib
from pathlib import Path

import pytest

from scheduler_svc.access.claims import ClaimReader
from scheduler_svc.cli.serve import read_settings
from scheduler_svc.model.codec import convert
from scheduler_svc.model.errors import Forbidden, Invalid, Misconfigured
from scheduler_svc.settings import Settings

EXAMPLES = Path(__file__).parents[2] / "examples/sign-in"
KEYCLOAK, ENTRA, DEX = (
    tomllib.loads((EXAMPLES / f"{name}.toml").read_text()) for name in ("keycloak", "entra", "dex")
)
GUID = "5f0c1a52-7d3e-4b19-9a64-2c8e0d7b41f3"
ADA = {"sub": "1", "preferred_username": "ada", "oid": "o-1", "email": "ada@example.org"}


def caller(settings, **claims):
    return ClaimReader(convert(settings, Settings)).caller(ADA | claims)


def test_keycloak_sends_paths_and_the_highest_role_in_each_project_wins():
    groups = [
        "/projects/ml/leads",
        "/projects/ml",
        "/projects/bio",
        "/projects/x/y",
        "/Operators",
        "/projects/a b",
    ]
    ada = caller(KEYCLOAK, groups=groups)

    assert (ada.user, ada.email, ada.project, ada.role) == ("ada", "ada@example.org", "bio", "user")
    assert ada.roles == {"bio": "user", "ml": "preempt"}
    assert ada.acting_for("ml").role == "preempt"


def test_groups_may_lie_in_a_nested_claim_under_a_key_with_dots():
    settings = {"oidc_groups_claim": "resource_access.hpc.example.roles", "oidc_groups": {"*-{project}": {}}}
    ada = caller(settings, resource_access={"hpc": {}, "hpc.example": {"roles": ["gpu-ml"]}})
    assert (ada.user, ada.roles) == ("1", {"ml": "user"})


def test_entra_sends_ids_and_dex_sends_teams():
    assert caller(ENTRA, groups=[GUID.upper()]).roles == {"climate": "user"}
    assert caller(DEX, groups=["example-org:ml", "other-org:bio"]).roles == {"ml": "user"}
    assert caller(DEX, groups="example-org:ml").user == "ada@example.org"


def test_the_project_and_role_claims_work_alone_and_beside_groups():
    alone = caller({}, project="ml", role="admin", groups={"not": "read"})
    assert (alone.user, alone.email, alone.roles) == (None, None, {"ml": "admin"})
    both = caller(KEYCLOAK, project="ml", role="preempt", groups=["/projects/bio", "/operators"])
    assert (both.project, both.roles) == ("ml", {"bio": "preempt", "ml": "preempt", "operations": "admin"})


@pytest.mark.parametrize(
    ("settings", "claims", "cause"),
    [
        (ENTRA, {"_claim_names": {"groups": "src1"}}, "group overage"),
        (ENTRA, {"hasgroups": True}, "group overage"),
        (ENTRA, {}, "no groups in its claim `groups`"),
        (ENTRA, {"groups": [{"id": GUID}]}, "`groups` must be a list of text"),
        (ENTRA, {"groups": [GUID], "oid": None}, "lacks the claim `oid`"),
        (ENTRA, {"groups": [GUID], "oid": ["x"]}, "`oid` must be text"),
        (ENTRA, {"groups": [GUID], "oid": "*"}, "`oid` must be 1 to 256 printable"),
        (KEYCLOAK, {"groups": ["ml"]}, r"matches your groups \('ml'\)"),
        (KEYCLOAK, {"groups": ["/projects/a b"]}, "names the project 'a b'"),
        (DEX, {"groups": ["example-org:ml"], "email_verified": False}, "has not verified"),
    ],
)
def test_a_bad_claim_is_refused_with_its_cause(settings, claims, cause):
    with pytest.raises(Forbidden, match=cause):
        caller(settings, **claims)


@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        ({"/staff": {}}, "'/staff' of `oidc_groups` must name one project"),
        ({"/{project}": {"project": "ml"}}, "must name one project"),
        ({"/{project}/{project}": {}}, "must name one project"),
        ({"/{team}": {}}, "braces other than"),
        ({"/**/{project}": {}}, "for each level"),
        ({"": {"project": "ml"}}, "is empty"),
        ({"/{project}": {"role": "boss"}}, "SCHEDULER_OIDC_GROUPS.*boss"),
        ({"/staff": {"project": "a b"}}, "SCHEDULER_OIDC_GROUPS.*project"),
        ("/staff=ml", "SCHEDULER_OIDC_GROUPS.*JSON"),
    ],
)
def test_a_bad_pattern_stops_the_start_with_its_cause(groups, cause):
    text = groups if isinstance(groups, str) else json.dumps(groups)
    with pytest.raises((Misconfigured, Invalid), match=cause):
        ClaimReader(read_settings(None, {"SCHEDULER_OIDC_GROUPS": text}, {}))
