"""Recognises the format of an uploaded file, and reads it with the importer that the commands use."""

import re
from importlib.util import find_spec
from pathlib import PurePosixPath
from typing import Any

from msgspec import convert, structs

from scheduler_svc.importers import native, wfformat
from scheduler_svc.importers.argo import walk
from scheduler_svc.importers.argo.manifests import choose, read_manifests
from scheduler_svc.importers.documents import parse_documents, to_text
from scheduler_svc.importers.draft import Answers, Draft
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.upload import FileFormat, ImportedWorkflow, Upload
from scheduler_svc.model.workflow import Workflow

ANYWHERE = "*/*"

_TOP_KEYS = {  # a file has the first format with which it shares a top-level key
    FileFormat.CWL: {"cwlVersion", "$graph", "class"},
    FileFormat.ARGO: {"apiVersion", "kind"},
    FileFormat.WFFORMAT: {"schemaVersion", "workflow"},
    FileFormat.NATIVE: {"steps", "storage"},
}
_CWL_IN_YAML = re.compile(r"^cwlVersion *:", re.MULTILINE)

# The importers advise in the flags of their commands, which an upload does not have.
_REWORDED = {
    "give --storage PEER/RES": "choose where to keep its files",
    "leave out --storage": "book no storage",
    "--storage was not used": "No storage is booked",
    "choose one with --name NAME": "choose one",
    "Choose one as FILE#ID": "Choose one",
    "give --entrypoint with one": "choose one",
    "give its file with --templates FILE": "add it to this file, after a line of `---`",
    "give its schedule to `book --cron`": "its schedule is left out",
    "see `book --finish-by`": "set a time to finish by",
    ": --duration sets a shorter one": "",
    "give it enough --duration": "give it a long enough duration",
    " (--job FILE gives inputs)": "",
}
_FOLDERS = re.compile(r"^[./ ]+")  # cwl-utils begins a line with the file's relative path
_UNUSED_ANSWER = re.compile(r"^--(duration|loop-size|when|param) ")
_SETTING_PARAMETER = re.compile(r"--param (\S+)=VALUE")


def read_upload(upload: Upload) -> ImportedWorkflow:
    """A refusal has the facts `format` if that was recognised, `questions` to answer, and `notes` to read."""
    form = None
    try:
        text = to_text(upload.content)
        form, documents = _recognised(text, PurePosixPath(upload.filename).suffix)
        workflow, warnings = _converted(upload, form, text, documents)
    except Invalid as problem:
        if asked := problem.facts.get("questions"):
            questions = [structs.replace(each, cause=_reworded(each.cause)) for each in asked]
            detail = _reworded(problem.detail).rstrip(":")
            raise Invalid(detail, code="incomplete", format=form, questions=questions) from None
        notes = [_reworded(_FOLDERS.sub("", line)) for line in getattr(problem, "__notes__", ())]
        raise Invalid(_reworded(problem.detail), code=problem.code, format=form, notes=notes) from None
    return ImportedWorkflow(format=form, workflow=workflow, warnings=list(map(_reworded, warnings)))


def _recognised(text: str, suffix: str) -> tuple[FileFormat, list[dict[str, Any]]]:
    # CWL is recognised without parsing: it is YAML 1.2, and PyYAML refuses `{type: string?}`.
    if _CWL_IN_YAML.search(text):
        return FileFormat.CWL, []
    documents = parse_documents(text, suffix)
    form = next((form for form, keys in _TOP_KEYS.items() if keys & documents[0].keys()), None)
    if form is None:
        raise Invalid("It is not a workflow: ours has `steps`, and WfFormat, Argo and CWL are read too")
    if len(documents) > 1 and form is not FileFormat.ARGO:
        raise Invalid(f"It has {len(documents)} documents, and only an Argo file may have several")
    return form, documents


def _converted(
    upload: Upload, form: FileFormat, text: str, documents: list[dict[str, Any]]
) -> tuple[Workflow, list[str]]:
    compute = upload.compute or ANYWHERE
    if form is FileFormat.NATIVE:
        workflow = _placed(native.to_workflow(documents[0]), upload)
        return workflow, workflow.doubts()
    if form is FileFormat.WFFORMAT:
        workflow = wfformat.to_workflow(documents[0], compute, upload.storage, memory=upload.memory)
        return workflow, wfformat.warnings(documents[0])
    draft = Draft(convert(structs.replace(upload, compute=compute), Answers, from_attributes=True))
    if form is FileFormat.ARGO:
        manifests = read_manifests(documents)
        workflow = walk.to_workflow(choose(manifests, upload.name), manifests, upload.entrypoint, draft)
    else:
        workflow = _from_cwl(upload, text, draft)
    return workflow, list(draft.notes)


def _placed(workflow: Workflow, upload: Upload) -> Workflow:
    steps = [
        structs.replace(
            each,
            resource=upload.compute or each.resource,
            duration_s=each.duration_s or upload.default_duration_s,
        )
        for each in workflow.steps
    ]
    storage = [structs.replace(each, resource=upload.storage or each.resource) for each in workflow.storage]
    return structs.replace(workflow, steps=steps, storage=storage)


def _from_cwl(upload: Upload, text: str, draft: Draft) -> Workflow:
    if not find_spec("cwl_utils"):
        advice = "Its admin can install the extra `cwl`, or run: pip install cwl-utils"
        raise Invalid(f"This service cannot read CWL without cwl-utils. {advice}", code="not_installed")
    from scheduler_svc.importers.cwl import packed_to_workflow

    return packed_to_workflow(text, upload.filename, upload.name or "", draft)


def _reworded(text: str) -> str:
    for flagged, plain in _REWORDED.items():
        text = text.replace(flagged, plain)
    return _SETTING_PARAMETER.sub(r"the parameter \1", _UNUSED_ANSWER.sub("The answer for ", text))
