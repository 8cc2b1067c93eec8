"""Damaged files. A reader gives either a problem, or something that can be sent on."""

import gzip
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from scheduler_svc.cli.apply import read_site
from scheduler_svc.cli.replay import replay
from scheduler_svc.cli.serve import read_settings
from scheduler_svc.cli.wfformat import import_wfformat
from scheduler_svc.model.codec import encode
from scheduler_svc.model.errors import Invalid
from scheduler_svc.settings import Settings
from tests.limits.mutations import ANYTHING, examples, junk, messages, mutated
from tests.sites import at, iso, step

EXAMPLE = (Path(__file__).resolve().parents[2] / "examples/site.yaml").read_bytes()
SITE = {
    "resources": {"gpu": {"kind": "compute", "instances": [{"id": "a", "capacity": {"cpu": 2}}]}},
    "workflows": [{"id": "w", "name": "n", "steps": [step("lyon/gpu", {"cpu": "1"}, duration_s=5)]}],
    "quotas": {"q": {"subject": "peers", "max_concurrent": {"cpu": 1}, "max_duration_s": 60}},
    "maintenance": {"m": {"resource": "gpu", "start": iso("10:00"), "end": iso("11:00"), "force": True}},
}
TOML = b'peer_id = "lyon"\nport = 8700\nheartbeat_s = 1.5\nallow_peer = ["paris"]\nstore = "sqlite:x"\n'
RUN = {
    "name": "run",
    "schemaVersion": "1.5",
    "workflow": {
        "specification": {
            "tasks": [{"id": "a", "children": ["b"]}, {"id": "b", "parents": ["a"]}],
            "files": [{"id": "f", "sizeInBytes": 2**62}, {"id": "g", "sizeInBytes": 10}],
        },
        "execution": {
            "tasks": [
                {"id": name, "runtimeInSeconds": 1.5, "coreCount": 2, "memoryInBytes": 9} for name in "ab"
            ]
        },
    },
}
SWF = b"; MaxProcs: 4\n" + b"1 0 -1 10 2 -1 -1 2 20 -1 1 1 1 1 1 1 -1 -1\n" * 3
WORDS = [
    *(b"!!%s " % tag for tag in (b"binary", b"set", b"int", b"float", b"timestamp", b"omap", b"bool")),
    *(
        b"&a [*a]",
        b"&a",
        b"*a",
        b"<<:",
        b"? [a]",
        b"~",
        b'"\\ud800"',
        b'"\\U99999999"',
        b"---\n",
        b"\t",
        b"\0",
        b'""',
    ),
    *(
        b"nan",
        b"inf",
        b"-1",
        b"0",
        b"1e-320",
        b"99999999999",
        b"0x" + b"f" * 5000,
        b"2027-01-04",
        b"\xff",
        b"- " * 999,
    ),
]


@st.composite
def edited(draw, text):
    """The text with a few of its words replaced, or with something put before them."""
    random, words = draw(st.randoms(use_true_random=True)), text.replace(b"\n", b" \n").split(b" ")
    for _ in range(random.randint(1, 3)):
        index = random.choice([index for index, word in enumerate(words) if word])
        words[index] = random.choice(WORDS) + random.choice([b"", b"", words[index]])
    return b" ".join(words)


def read(reader, path, content):
    """Whatever comes of it must survive being encoded, as it is for a request or for `--json`."""
    path.write_bytes(content)
    try:
        encode(reader(path))
    except Invalid as problem:
        encode(problem.document())
        return problem.detail
    return None


def site(path):
    return read_site(path, at("08:00"))


@examples(200)
@given(
    file=st.tuples(st.just("site.json"), messages(SITE))
    | st.tuples(st.just("site.yaml"), mutated(SITE).map(lambda document: yaml.dump(document).encode()))
    | st.tuples(st.just("site.yaml"), edited(EXAMPLE) | edited(yaml.dump(SITE).encode()))
    | st.tuples(st.just("site.toml"), junk)
    | st.tuples(st.sampled_from(["site.yaml", "site"]), st.binary(max_size=40))
)
@example(file=("site.yaml", b"[" * 5000))
def test_a_file_to_apply(tmp_path, file):
    detail = read(site, tmp_path / file[0], file[1])
    assert detail is None or file[0] in detail


@examples(80)
@given(content=edited(TOML) | junk)
def test_a_file_of_settings(tmp_path, content):
    detail = read(lambda path: read_settings(path, {}, {}), tmp_path / "peer.toml", content)
    assert detail is None or "peer.toml" in detail


@examples(80)
@given(name=st.sampled_from(Settings.__struct_fields__), value=st.sampled_from(ANYTHING).map(str))
def test_a_variable(name, value):
    variable = f"SCHEDULER_{name.upper()}"
    try:
        read_settings(None, {variable: value}, {})
    except Invalid as problem:
        detail = problem.detail
    else:
        return
    assert variable in detail


@examples(150)
@given(content=messages(RUN))
def test_a_wfformat_file(tmp_path, content):
    detail = read(lambda path: import_wfformat(path, "a/cpu", "a/disk"), tmp_path / "run.json", content)
    assert detail is None or "run.json" in detail


@examples(100)
@given(content=edited(SWF) | junk | st.integers(0, 70).map(lambda size: gzip.compress(SWF, mtime=0)[:size]))
def test_a_trace(tmp_path, content):
    detail = read(replay, tmp_path / "trace.swf", content)
    assert detail is None or "trace.swf" in detail


def named(name):
    return b'{"name": "%s", "steps": [{"id": "a", "resource": "lyon/gpu"}]}' % name


@pytest.mark.parametrize("file", ["run.json", "run.yaml"])
def test_a_surrogate_pair_is_one_character_and_half_of_one_is_refused(tmp_path, file):
    assert "surrogate" in read(site, tmp_path / file, named(rb"\ud83d"))
    (tmp_path / file).write_bytes(named(rb"\ud83d\ude80"))
    assert site(tmp_path / file).workflows["run"].name == "\N{ROCKET}"


def test_a_variable_that_is_not_utf8_is_refused():
    with pytest.raises(Invalid, match=r"SCHEDULER_PORT.*Unicode"):
        read_settings(None, {"SCHEDULER_PORT": "\udcff"}, {})


@pytest.mark.parametrize("form", ["[{0}, {0}]", "{{<<: [{0}, {0}]}}"])
def test_aliases_that_multiply_are_refused(tmp_path, form):
    lines = ["k0: &k0 {a: b}", *(f"k{n + 1}: &k{n + 1} " + form.format(f"*k{n}") for n in range(60))]
    assert "aliases" in read(site, tmp_path / "site.yaml", "\n".join(lines).encode())


def test_an_alias_within_itself_is_refused_with_its_line(tmp_path):
    assert "values (line 2)" in read(site, tmp_path / "site.yaml", b"name: a\nsteps: &all [*all]")


@pytest.mark.parametrize("value", [b'!!int ""', b'!!float ""', rb'"\U99999999"', b"!!timestamp a"])
def test_a_yaml_value_that_cannot_be_built_is_refused(tmp_path, value):
    assert "not valid YAML" in read(site, tmp_path / "site.yaml", b"name: " + value)
