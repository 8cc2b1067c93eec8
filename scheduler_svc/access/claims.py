"""What a provider's claims say: who the person is, their projects, and their role in each."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from scheduler_svc.model.caller import Caller, Role, require_email, require_user
from scheduler_svc.model.errors import Forbidden, Invalid, Misconfigured
from scheduler_svc.model.names import is_id
from scheduler_svc.settings import GroupGrant, Settings

Claims = dict[str, Any]

PROJECT = "{project}"
_WILDCARDS = {PROJECT: "(?P<project>[^/]+)", "*": "[^/]*"}
_is_guid = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE).fullmatch
_rank = [Role.USER, Role.PREEMPT, Role.ADMIN].index


class ClaimReader:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._rules = [(_compile(pattern, grant), grant) for pattern, grant in settings.oidc_groups.items()]
        knows_people = settings.oidc_groups or settings.oidc_client_id
        self._user_claim = settings.oidc_user_claim or ("sub" if knows_people else None)

    def caller(self, claims: Claims) -> Caller:
        """The caller acts for the project that the project claim names, or else for their first by name.

        The role claim sets their least role in every project. A group can raise it in one.
        """
        granted = _claim(claims, self._settings.oidc_role_claim)
        listed = granted if isinstance(granted, list) else [granted]
        least = next((role for role in (Role.ADMIN, Role.PREEMPT) if role in listed), Role.USER)
        named = _claim(claims, self._settings.oidc_project_claim)
        roles = {named: least} if isinstance(named, str) and is_id(named) else {}
        for project, role in sorted(self._memberships(claims)):
            if is_id(project):
                roles[project] = max(roles.get(project, least), role, key=_rank)
        if not roles:
            raise Forbidden(self._why_no_project(claims))
        project, role = next(iter(roles.items()))
        user = self._user(claims)
        email = _email(claims) if user else None
        return Caller(project, role, user=user, email=email, memberships=tuple(sorted(roles.items())))

    def _user(self, claims: Claims) -> str | None:
        if not (name := self._user_claim):
            return None
        if (user := _claim(claims, name)) is None:
            raise Forbidden(f"The token lacks the claim `{name}`, which names the user")
        if not isinstance(user, str):
            raise Forbidden(f"The token's claim `{name}` must be text: got {repr(user)[:140]}")
        if name == "email" and _is_unverified(claims):
            raise Forbidden("The token's `email` names the user, but the provider has not verified it")
        try:
            return require_user(user, name)
        except Invalid as problem:
            raise Forbidden(f"The token's claim {problem.detail}") from None

    def _groups(self, claims: Claims) -> list[str]:
        """Some providers send a single group as text, and leave the claim out for none."""
        name = self._settings.oidc_groups_claim
        if not self._rules or (given := _claim(claims, name)) is None:
            return []
        groups = given if isinstance(given, list) else [given]
        if not all(isinstance(group, str) for group in groups):
            raise Forbidden(f"The token's claim `{name}` must be a list of text: got {repr(given)[:140]}")
        return groups

    def _memberships(self, claims: Claims) -> Iterator[tuple[str, Role]]:
        for group in self._groups(claims):
            for pattern, grant in self._rules:
                if match := pattern.fullmatch(group):
                    yield grant.project or match["project"], grant.role

    def _why_no_project(self, claims: Claims) -> str:
        name = self._settings.oidc_groups_claim
        if not self._rules:
            return f"The token's claim `{self._settings.oidc_project_claim}` does not name a project"
        if unfit := next(self._memberships(claims), None):
            return f"A group names the project {unfit[0][:140]!r}, but ids have only letters, digits, - and _"
        if groups := self._groups(claims):
            some = ", ".join(repr(group[:100]) for group in groups[:5]) + ", …" * (len(groups) > 5)
            return f"You are in no project: no pattern of `oidc_groups` matches your groups ({some})"
        if claims.get("hasgroups") or _claim(claims, f"_claim_names.{name}"):
            return (
                "The provider left your groups out of the token, since they are too many (group overage). "
                "Its admin can send only the groups that are assigned to this application, or app roles"
            )
        return f"You are in no project: the token has no groups in its claim `{name}`"


def _is_unverified(claims: Claims) -> bool:
    return claims.get("email_verified") in (False, "false")


def _email(claims: Claims) -> str | None:
    with suppress(Invalid):
        if isinstance(address := claims.get("email"), str) and not _is_unverified(claims):
            return require_email(address, "email")
    return None


def _compile(pattern: str, grant: GroupGrant) -> re.Pattern[str]:
    parts = re.split(r"(\{project\}|\*)", pattern)
    fault = None
    if not pattern or pattern != pattern.strip():
        fault = "is empty, or has a space at an end"
    elif re.search("[{}]", pattern.replace(PROJECT, "")):
        fault = f"has braces other than {PROJECT}"
    elif "**" in pattern:
        fault = "has `**`: write one `*` for each level of the path"
    elif parts.count(PROJECT) + bool(grant.project) != 1:
        fault = f"must name one project: by {PROJECT} in the pattern, or else by `project`"
    if fault:
        raise Misconfigured(f"The pattern {pattern!r} of `oidc_groups` {fault}")
    expression = "".join(_WILDCARDS.get(part) or re.escape(part) for part in parts)
    return re.compile(expression, re.IGNORECASE if _is_guid(pattern) else 0)


def _claim(claims: Claims, name: str) -> Any:
    """By its whole name, or else as a path such as `realm_access.roles`, whose keys may have dots too."""
    if name in claims:
        return claims[name]
    for key in sorted(claims, key=len):
        leads_there = name.startswith(f"{key}.") and isinstance(claims[key], dict)
        if leads_there and (found := _claim(claims[key], name[len(key) + 1 :])) is not None:
            return found
    return None
