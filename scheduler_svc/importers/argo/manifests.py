"""The fields of Argo's manifests that bear on a booking, and which of the manifests is to run."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

from scheduler_svc.importers.draft import open_choice
from scheduler_svc.model.codec import convert
from scheduler_svc.model.errors import Invalid

RUNS = ("Workflow", "CronWorkflow")
TEMPLATES = ("WorkflowTemplate", "ClusterWorkflowTemplate")
_KINDS = {kind.lower(): kind for kind in (*RUNS, *TEMPLATES)}

Scalar = Any  # a number, a truth value or text, which may have a {{variable}}


class _Part(Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class Parameter(_Part, frozen=True, kw_only=True):
    name: str
    value: Scalar = None
    default: Scalar = None
    value_from: Any = None


class Arguments(_Part, frozen=True, kw_only=True):
    parameters: list[Parameter] = []


class Resources(_Part, frozen=True, kw_only=True, forbid_unknown_fields=True):
    requests: dict[str, Scalar] = {}
    limits: dict[str, Scalar] = {}
    claims: list[Any] = []


class Container(_Part, frozen=True, kw_only=True):
    name: str = ""
    resources: Resources = Resources()


class Pod(_Part, frozen=True, kw_only=True):
    """A container set, or a patch of a pod."""

    containers: list[Container] = []
    init_containers: list[Container] = []
    resources: Resources = Resources()
    active_deadline_seconds: Scalar = None


class Reference(_Part, frozen=True, kw_only=True):
    name: str
    template: str = ""
    cluster_scope: bool = False


class Call(_Part, frozen=True, kw_only=True):
    """A use of a template. Only a hook has an `expression`."""

    template: str = ""
    template_ref: Reference | None = None
    inline: "Template | None" = None
    arguments: Arguments = Arguments()
    expression: Scalar = None


class Sequence(_Part, frozen=True, kw_only=True, forbid_unknown_fields=True):
    count: Scalar = None
    start: Scalar = None
    end: Scalar = None
    format: str = "%d"


class Task(Call, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A task of a `dag`, or one of `steps`. A misspelt field is refused, as it could lose a link."""

    name: str
    dependencies: list[str] = []
    depends: str = ""
    when: Scalar = None
    with_items: list[Any] = []
    with_param: Scalar = None
    with_sequence: Sequence | None = None
    continue_on: Any = None
    on_exit: str = ""
    hooks: dict[str, Call] = {}


class Dag(_Part, frozen=True, kw_only=True):
    tasks: list[Task]
    target: str = ""


class Suspend(_Part, frozen=True, kw_only=True):
    duration: Scalar = None


class _Settings(_Part, frozen=True, kw_only=True):
    """What both a template and a whole workflow may have."""

    parallelism: int = 0
    active_deadline_seconds: Scalar = None
    pod_spec_patch: str = ""
    pod_resources: Resources | None = None
    retry_strategy: Any = None
    synchronization: Any = None
    node_selector: Any = None
    affinity: Any = None
    resource_claims: Any = None
    volumes: list[dict[str, Any]] = []


class Template(_Settings, frozen=True, kw_only=True):
    name: str = ""
    inputs: Arguments = Arguments()
    dag: Dag | None = None
    steps: list[list[Task]] | None = None
    container: Container | None = None
    script: Container | None = None
    container_set: Pod | None = None
    suspend: Suspend | None = None
    resource: Any = None
    data: Any = None
    http: Any = None
    plugin: Any = None
    sidecars: list[Container] = []
    init_containers: list[Container] = []
    daemon: bool = False
    timeout: Scalar = None
    memoize: Any = None


class Metadata(_Part, frozen=True, kw_only=True):
    name: str = ""
    generate_name: str = ""


class Claim(_Part, frozen=True, kw_only=True):
    metadata: Metadata = Metadata()
    spec: Container = Container()  # which has its `resources` in the same form


class Spec(_Settings, frozen=True, kw_only=True):
    entrypoint: str = ""
    templates: list[Template] = []
    arguments: Arguments = Arguments()
    template_defaults: Template = field(default_factory=Template)
    workflow_template_ref: Reference | None = None
    volume_claim_templates: list[Claim] = []
    on_exit: str = ""
    hooks: dict[str, Call] = {}


class Manifest(_Part, frozen=True, kw_only=True):
    kind: str
    spec: Spec
    metadata: Metadata = Metadata()

    @property
    def name(self) -> str:
        return self.metadata.name or self.metadata.generate_name.rstrip("-")


def read_manifests(documents: list[dict[str, Any]]) -> list[Manifest]:
    """Other objects, such as a ConfigMap, are passed over."""
    objects = [item for each in documents for item in _listed(each)]
    spelt = [each | {"kind": _KINDS.get(str(each.get("kind")).strip().lower())} for each in objects]
    manifests = [_read(each) for each in spelt if each["kind"]]
    if not manifests:
        kind = objects[0].get("kind") if objects else None
        found = f"Its `kind` is {str(kind)[:100]}" if kind else "It has no `kind`"
        raise Invalid(f"{found}, so it is not an Argo {', '.join(RUNS)}, {' or '.join(TEMPLATES)}")
    return manifests


def choose(manifests: list[Manifest], name: str | None) -> Manifest:
    """The one of that name, else the only workflow, else the only template."""
    if name is None:
        chosen = [each for each in manifests if each.kind in RUNS] or manifests
    else:
        chosen = [each for each in manifests if each.name == name]
    if len(chosen) != 1:
        names = [each.name for each in chosen or manifests]
        raise open_choice(f"It has {', '.join(names[:20])}: choose one with --name NAME", "name", names)
    return chosen[0]


def by_name(items: list[Any], what: str) -> Mapping[str, Any]:
    named: dict[str, Any] = {}
    for item in items:
        if named.setdefault(item.name, item) is not item:
            raise Invalid(f"{what} {item.name!r} twice")
    return named


def _listed(document: dict[str, Any]) -> list[dict[str, Any]]:
    """`kubectl get -o yaml` puts several objects in a List."""
    items = document.get("items") if document.get("kind") == "List" else None
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else [document]


def _read(document: dict[str, Any]) -> Manifest:
    if document["kind"] == "CronWorkflow":
        spec = document.get("spec")
        if not isinstance(spec, dict) or "workflowSpec" not in spec:
            raise Invalid("A CronWorkflow needs `spec.workflowSpec`")
        document = document | {"spec": spec["workflowSpec"]}
    try:
        return convert(document, Manifest, from_text=True)
    except RecursionError:
        raise Invalid("It is nested too deeply", code="malformed") from None
