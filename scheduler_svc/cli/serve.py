"""`serve`, and how settings are read: flags override SCHEDULER_* variables, which override a TOML file.

An option sets the setting that has the same name as its parameter.
"""

import os
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec import inspect
from typer import Option

from scheduler_svc.importers.documents import Format, errors_in, read_document, read_truth
from scheduler_svc.model.codec import convert, decode
from scheduler_svc.model.errors import Invalid
from scheduler_svc.settings import Settings, descriptions

Given = tuple[str, str, Any]  # where it was given, the setting, its value


def read_settings(file: Path | None, environment: Mapping[str, str], flags: Mapping[str, Any]) -> Settings:
    """Ignores flags that were not given, or that are not settings."""
    shapes = {field.name: field.type for field in inspect.type_info(Settings).fields}  # type: ignore[attr-defined]
    given = (*_from_file(file), *_from_environment(environment), *_from_flags(flags))
    values = {}
    for name, (place, value) in {name: (place, value) for place, name, value in given}.items():
        with errors_in(place):
            values[name] = _from_text(value, shapes[name]) if isinstance(value, str) else value
            convert({name: values[name]}, Settings, from_text=True)
    return convert(values, Settings, from_text=True)


def _from_file(file: Path | None) -> Iterator[Given]:
    if file is None:
        return
    seen = set()
    with errors_in(file):
        for key, value in read_document(file, Format.TOML, may_be_empty=True).items():
            name = key.lower().replace("-", "_")
            if name not in Settings.__struct_fields__:
                close = get_close_matches(name, Settings.__struct_fields__, n=1) or Settings.__struct_fields__
                raise Invalid(f"Unknown setting {key!r}: try {', '.join(close)}")
            if name in seen:
                raise Invalid(f"The setting {name!r} is repeated")
            seen.add(name)
            yield str(file), name, value


def _from_environment(environment: Mapping[str, str]) -> Iterator[Given]:
    for name in Settings.__struct_fields__:
        variable = f"SCHEDULER_{name.upper()}"
        if value := environment.get(variable, "").strip():
            yield variable, name, value


def _from_flags(flags: Mapping[str, Any]) -> Iterator[Given]:
    for name in Settings.__struct_fields__:
        if flags.get(name) not in (None, (), []):
            yield flag_of(name), name, flags[name]


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _from_text(text: str, shape: inspect.Type) -> object:
    match shape:
        case inspect.Metadata(type=inner) | inspect.UnionType(types=(inner, *_)):
            return _from_text(text, inner)
        case inspect.CollectionType():
            return [item.strip() for item in text.split(",") if item.strip()]
        case inspect.DictType():
            return decode(text.encode(errors="surrogatepass"), dict[str, Any])
        case inspect.BoolType():
            return read_truth(text)
    return text


Config = Annotated[
    Path | None, Option(metavar="FILE.toml", envvar="SCHEDULER_CONFIG", help="The peer's file of settings.")
]


def settings_of(context: typer.Context) -> Settings:
    config = context.params["config"]
    return read_settings(config and Path(config), os.environ, context.params)


def _flag(name: str, metavar: str | None = None) -> Any:
    default = getattr(Settings(), name)
    text = descriptions()[name] + (f" Default: {default}." if default else "")
    repeatable = " May be repeated." if isinstance(default, list) else ""
    return Option(flag_of(name), metavar=metavar, help=text + repeatable)


def serve(
    context: typer.Context,
    config: Config = None,
    peer_id: Annotated[str | None, _flag("peer_id", "ID")] = None,
    host: Annotated[str | None, _flag("host", "ADDRESS")] = None,
    port: Annotated[int | None, _flag("port", "N")] = None,
    store: Annotated[str | None, _flag("store", "URL")] = None,
    nats: Annotated[str | None, _flag("nats", "URL")] = None,
    hold_ttl: Annotated[int | None, _flag("hold_ttl", "SECONDS")] = None,
    nats_creds: Annotated[str | None, _flag("nats_creds", "FILE")] = None,
    nats_ca: Annotated[str | None, _flag("nats_ca", "FILE")] = None,
    allow_peer: Annotated[list[str] | None, _flag("allow_peer", "ID")] = None,
    bandwidth: Annotated[str | None, _flag("bandwidth", "BYTES")] = None,
    cors_origin: Annotated[list[str] | None, _flag("cors_origin", "URL")] = None,
    slurm: Annotated[bool | None, _flag("slurm")] = None,
    kubeconfig: Annotated[str | None, _flag("kubeconfig", "FILE")] = None,
    nomad: Annotated[str | None, _flag("nomad", "URL")] = None,
) -> None:
    """Run one peer.

    Flags override SCHEDULER_* variables, which override the --config file.
    """
    settings = settings_of(context)

    from scheduler_svc import app

    app.serve(settings)
