import pytest

PIPELINE = """
import samples

rule all:
    input: "report.txt"

rule align:
    input: "reads.txt"
    output: "{sample}.bam"
    threads: 8
    resources: mem="2GB", gpu=1, runtime="1h", disk_mb=5, licences=1
    shell: "touch {output}"

rule report:
    input: expand("{sample}.bam", sample=samples.NAMES[: config.get("most", 9)])
    output: "report.txt"
    resources: mem_mib=3
    shell: "touch {output}"
"""

CHECKPOINT = """
rule all:
    input: "merged"

rule fetch:
    output: "data"
    shell: "touch {output}"

checkpoint split:
    input: "data"
    output: directory("parts")
    resources: mem_mb=lambda wildcards, input: input.size_mb * 2
    shell: "mkdir {output}"

rule merge:
    input: lambda wildcards: checkpoints.split.get().output
    output: "merged"
    shell: "touch {output}"
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "genomes"
    folder.mkdir()
    (folder / "reads.txt").touch()
    (folder / "samples.py").write_text("NAMES = ['a', 'b', 'c']")
    monkeypatch.chdir(folder)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    return folder


@pytest.fixture
def imported(run, folder):
    def imported(text, flags="--default-duration 1m"):
        (folder / "Snakefile").write_text(text)
        return run(f"import snakemake Snakefile --compute lyon/cpu {flags}")

    return imported


def test_jobs_become_steps_and_the_folder_stays_as_it_was(imported, folder):
    ran = imported(PIPELINE, "--duration report=5m --param most=2 --storage lyon/disk")

    align = {"resource": "lyon/cpu", "demand": {"cpu": 8, "memory": 2 * 10**9, "gpu": 1}, "duration_s": 3600}
    report = {"resource": "lyon/cpu", "demand": {"cpu": 1, "memory": 3 * 2**20}, "duration_s": 300}
    assert ran.json["steps"] == [
        {"id": "align[0]", **align},
        {"id": "align[1]", **align},
        {"id": "report", **report, "after": ["align[0]", "align[1]"]},
    ]
    assert [each["demand"] for each in ran.json["storage"]] == [{"storage": 5 * 10**6}] * 2
    assert "Snakefile is a program" in ran.err
    assert "not booked: licences" in ran.err
    assert {each.name for each in folder.iterdir()} == {"Snakefile", "reads.txt", "samples.py"}


def test_only_what_is_due_is_booked_with_the_workflows_own_profile(imported, folder):
    (folder / "a.bam").touch()
    (folder / "profiles/default").mkdir(parents=True)
    (folder / "profiles/default/config.yaml").write_text("set-threads: {align: 3}")

    steps = imported(PIPELINE, "--target a.bam --target b.bam").json["steps"]

    assert [(each["id"], each["demand"]["cpu"]) for each in steps] == [("align", 3)]


def test_each_unknown_is_named_with_the_flag_that_settles_it(imported):
    refused = imported(CHECKPOINT, "")
    ran = imported(CHECKPOINT, "--until-checkpoints --param split.mem_mb=7 --default-duration 1m")

    assert (refused.code, refused.out) == (1, "")
    for flag in ("checkpoint split: give --until-checkpoints", "split.mem_mb=N", "--duration fetch=LENGTH"):
        assert flag in refused.err
    assert {each["id"]: each["demand"] for each in ran.json["steps"]} == {
        "fetch": {"cpu": 1},
        "split": {"cpu": 1, "memory": 7 * 10**6},
    }
    assert "What merge needs is known only after" in ran.err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "rule a:\n input: 'y'\n output: 'x'\nrule b:\n input: 'x'\n output: 'y'\n",
            "Cyclic dependency on rule",
        ),
        ("cwlVersion: v1.2\nclass: Workflow\n", "line 1"),
        ("rule a:\n output: 'x'\n threads: workflow.cores\n shell: 'true'\n", "give --cores N"),
        (PIPELINE.replace("sample=samples.NAMES", "sample=[*range(50)] + samples.NAMES"), "Rule align takes"),
    ],
    ids=["cycle", "other format", "cores", "limit"],
)
def test_a_snakefile_that_cannot_be_read_is_explained(imported, monkeypatch, text, cause):
    monkeypatch.setattr("scheduler_svc.model.limits.STEPS", 20)

    refused = imported(text)

    assert (refused.code, refused.out) == (1, "")
    assert cause in refused.err


def test_without_the_extra_it_says_how_to_install_it(imported, monkeypatch):
    monkeypatch.setattr("scheduler_svc.cli.snakefile.find_spec", lambda name: None)
    assert "pip install snakemake" in imported(PIPELINE).err
