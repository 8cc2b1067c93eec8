"""What the pod of a template asks for, counted as Kubernetes counts it, and how long it may run."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache

import yaml

from scheduler_svc.importers.argo.manifests import Container, Pod, Resources, Spec, Template
from scheduler_svc.model.codec import convert
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.quantities import Amounts, to_amounts

Resolve = Callable[[object], str | None]  # a value with its variables filled in, or None if one is unknown

_LENGTH = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h|d|$)")
_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}


def read_patches(template: Template, spec: Spec, resolve: Callable[[str], str | None]) -> list[Pod]:
    """Each overrides those before it."""
    texts = [spec.pod_spec_patch, template.pod_spec_patch or spec.template_defaults.pod_spec_patch]
    wanted = [text for text in texts if "resources" in text or "activeDeadline" in text or text[:2] == "{{"]
    return [_read_patch(known) for text in wanted if (known := resolve(text))]


def pod_demand(template: Template, spec: Spec, patches: list[Pod], resolve: Resolve) -> Amounts:
    """Containers run together, so they add up. Init containers run one by one before them."""
    defaults = spec.template_defaults
    if template.container_set:
        main = template.container_set.containers
    else:
        layers = (
            [defaults.script, template.script]
            if template.script
            else [defaults.container, template.container]
        )
        main = [Container(name="main", resources=each.resources) for each in layers if each]
    running = [*main, *(template.sidecars or defaults.sidecars)]
    running += [each for patch in patches for each in patch.containers]
    first = [*(template.init_containers or defaults.init_containers)]
    first += [each for patch in patches for each in patch.init_containers]
    total: Counter[str] = Counter()
    for layered in _by_container(running):
        total.update(_asked(layered, resolve))
    for layered in _by_container(first):
        total |= Counter(_asked(layered, resolve))
    whole = [
        template.pod_resources or spec.pod_resources or Resources(),
        *(each.resources for each in patches),
    ]
    return {name: amount for name, amount in (dict(total) | _asked(whole, resolve)).items() if amount}


def time_limit(template: Template, spec: Spec, patches: list[Pod], resolve: Resolve) -> float | None:
    """The sooner of the deadline and the timeout."""
    defaults = spec.template_defaults
    layers: list[Pod | Template] = [*reversed(patches), template, defaults]
    deadlines = [each.active_deadline_seconds for each in layers]
    written = [next(filter(None, deadlines), None), template.timeout or defaults.timeout]
    return min(filter(None, (read_seconds(resolve(each)) for each in written if each)), default=None)


def read_seconds(text: str | None) -> float | None:
    """Plain seconds, or a length such as `1h30m`."""
    if not text:
        return None
    if len(text) > 64 or _LENGTH.sub("", text.strip()):
        raise Invalid(f"{text[:100]!r} is not a length, such as 90, 45s or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in _LENGTH.findall(text.strip()))


@lru_cache(maxsize=64)
def _read_patch(text: str) -> Pod:
    try:
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text)):
            raise Invalid("it has a YAML alias: write that out")
        return convert(yaml.safe_load(text) or {}, Pod, from_text=True)
    except (yaml.YAMLError, ValueError, RecursionError, Invalid) as error:
        raise Invalid(f"`podSpecPatch` cannot be read: {' '.join(str(error).split())[:300]}") from None


def _by_container(containers: Iterable[Container]) -> Iterable[list[Resources]]:
    layers: dict[str | int, list[Resources]] = {}
    for index, container in enumerate(containers):
        layers.setdefault(container.name or index, []).append(container.resources)
    return layers.values()


def _asked(layers: list[Resources], resolve: Resolve) -> Amounts:
    """For each dimension its request, else its limit. The GPUs of every maker are `gpu`."""
    written = {name: value for each in layers for name, value in each.limits.items()}
    written |= {name: value for each in layers for name, value in each.requests.items()}
    known = {name: text for name, value in written.items() if (text := resolve(value)) is not None}
    amounts: Counter[str] = Counter()
    for name, amount in to_amounts({**known}, "resources").items():
        amounts["gpu" if name.endswith("/gpu") else name] += amount
    return amounts
