"""Print, as JSON, what a program shows its users besides schemas: commands, settings, metrics and names.

This runs under both programs. The description is shaped so that an addition only adds keys to objects.
"""

import ast
import asyncio
import enum
import importlib
import inspect
import json
import os
import pkgutil
import re
import socket
import sys
import typing
from contextlib import redirect_stdout, suppress
from pathlib import Path
from unittest import mock

import msgspec
import typer
from prometheus_client.parser import text_string_to_metric_families

from scheduler_svc import cli
from tests.sites import Federation

PACKAGES = ["scheduler_svc.client", "scheduler_svc.model"]
SAMPLES = {  # for the settings that do not take a 7
    "cors_origin": "http://localhost",
    "oidc_algorithms": "PS256",
    "nats_role": "admin",
    "log_level": "error",
    "log_format": "json",
    "assume_available": "no",
}


def describe_command(command):
    options, arguments = {}, {}
    for parameter in command.params:
        facts = {name: getattr(parameter, name, None) for name in ("multiple", "nargs", "is_flag", "envvar")}
        facts["default"] = _spell(parameter.default)
        facts["choices"] = dict.fromkeys(_choices(parameter), True)
        if parameter.param_type_name == "argument":
            arguments[len(arguments)] = facts
        else:
            options |= dict.fromkeys([*parameter.opts, *parameter.secondary_opts], facts)
    required = [
        each.opts[0] if each.opts[0] in options else "ARGUMENT" for each in command.params if each.required
    ]
    commands = {name: describe_command(each) for name, each in getattr(command, "commands", {}).items()}
    return {"options": options, "arguments": arguments, "required": sorted(required), "commands": commands}


def _choices(parameter):
    """Older versions of Typer keep them in a Click type, and newer ones only in the annotation."""
    if hasattr(parameter, "type"):
        return [str(choice) for choice in getattr(parameter.type, "choices", [])]
    annotation = parameter.type_descriptor.annotation
    if isinstance(annotation, enum.EnumType):
        return [member.value for member in annotation]
    return typing.get_args(annotation) if typing.get_origin(annotation) is typing.Literal else []


def describe_settings(released_names):
    defaults = _settings_of_serve({})
    names = released_names or defaults
    variables = {f"SCHEDULER_{name.upper()}": SAMPLES.get(name, "7") for name in names}
    return {"defaults": defaults, "from_environment": _settings_of_serve(variables)}


def _settings_of_serve(variables):
    with mock.patch("scheduler_svc.app.serve") as serve, mock.patch.dict(os.environ, variables):
        with suppress(SystemExit):
            cli.main(["serve"])
        # Encoding the struct itself would leave out every setting that has its default.
        return msgspec.to_builtins(msgspec.structs.asdict(serve.call_args.args[0]))


async def describe_metrics(routes):
    """After one call of each released route and NATS verb, and with a peer that has Nomad's gauges."""
    federation = Federation(Path())
    lyon = await federation.site("lyon", store="sqlite::memory:")
    for method, path in routes:
        await lyon.http.request(method, re.sub(r"\{\w+\}", "x", path))
    for verb in ("check", "confirm", "cancel", "other"):
        await lyon.bus.request(f"scheduler.v1.api.lyon.default.{verb}", b"{}", 30)
    with socket.socket() as no_nomad:
        no_nomad.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{no_nomad.getsockname()[1]}"
        paris = await federation.site("paris", store="sqlite::memory:", nomad=address)
        texts = [(await site.http.get("/metrics")).text for site in (lyon, paris)]
        await federation.close()

    families, statuses = {}, {}
    for family in (family for text in texts for family in text_string_to_metric_families(text)):
        samples = families.setdefault(family.name, {"type": family.type, "labels": {}})["labels"]
        for sample in family.samples:
            samples[sample.name] = sorted(sample.labels)
            if "route" in sample.labels:
                statuses.setdefault(sample.labels["route"], {})[sample.labels["status"]] = True
    return {"families": families, "routes": statuses}


def describe_names(released_names):
    """A name that has moved still counts if its released module imports it."""
    described = {}
    for module_name in released_names or _modules():
        with suppress(ModuleNotFoundError):
            module = importlib.import_module(module_name)
            names = released_names[module_name] if released_names else _public_names(module)
            described[module_name] = {
                name: describe_value(getattr(module, name)) for name in names if hasattr(module, name)
            }
    return described


def _modules():
    for package in PACKAGES:
        yield package
        found = pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
        yield from (module.name for module in found)


def _public_names(module):
    names = list(getattr(module, "__all__", []))
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            names.append(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            names += [each.id for each in ast.walk(node) if isinstance(getattr(each, "ctx", 0), ast.Store)]
    return [name for name in names if not name.startswith("_")]


def describe_value(value):
    if inspect.isfunction(value) or inspect.isfunction(getattr(value, "__wrapped__", None)):
        return _describe_signature(value)
    if not inspect.isclass(value):
        return {"value": value} if type(value) in (int, float, str) else {}
    if issubclass(value, enum.Enum):
        return {"members": {member.name: member.value for member in value}}
    members = {
        name: describe_value(getattr(value, name))
        for base in value.__mro__
        if base.__module__.startswith("scheduler_svc") or base is value
        for name in vars(base)
        if not name.startswith("_") or name in ("__init__", "__enter__", "__exit__")
    }
    described = {"members": members, "bases": {base.__name__: True for base in value.__mro__[1:]}}
    if issubclass(value, msgspec.Struct):
        wire_names = dict(zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True))
        described |= _describe_signature(value) | {"wire_names": wire_names}
    if issubclass(value, dict):  # a TypedDict of keyword arguments
        described["keys"] = dict.fromkeys(value.__annotations__, True)
    return described


def _describe_signature(function):
    parameters, required = {}, []
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            parameters[each.kind.description] = {}
            continue
        parameters[each.name] = {} if each.kind is each.KEYWORD_ONLY else {"position": position}
        if each.default is each.empty:
            required.append(each.name)
        else:
            parameters[each.name]["default"] = _spell(each.default)
    return {"parameters": parameters, "required": sorted(required)}


def _spell(default):
    return re.sub(r" at 0x\w+", "", repr(default.value if isinstance(default, enum.Enum) else default))


def main(openapi, released_surface=None):
    """Given the released program's description, this one looks up the same names."""
    paths = json.loads(Path(openapi).read_text())["paths"]
    routes = [(method.upper(), path) for path, methods in paths.items() for method in methods]
    released = json.loads(Path(released_surface).read_text()) if released_surface else None
    with redirect_stdout(sys.stderr):  # the peers' logs
        surface = {
            "commands": describe_command(typer.main.get_command(cli.program)),
            "settings": describe_settings(released and released["settings"]["defaults"]),
            "metrics": asyncio.run(describe_metrics(routes)),
            "names": describe_names(released and released["names"]),
        }
    print(json.dumps(surface))


if __name__ == "__main__":
    main(*sys.argv[1:])
