"""Workflows from other formats.

docs/book/pipelines.md counts how they fared on public examples, which were these:

Argo: the 217 YAML files in `examples/` of argo-workflows at f016ad8, with each other as templates. Of those
refused, five are not workflows, one repeats a key, and one runs no step. Argo itself was not run.

CWL: the 173 cases tagged `workflow` in the conformance tests of cwl-v1.2 at 551d58d, with their job files,
and the user guide's 8 workflows. Of those refused, 38 run no tool and three are invalid on purpose.

Snakemake: the tutorial's 2 Snakefiles, 4 of `examples/` and 15 of `tests/` at ead894b, leaving out those with
remote sources. Those refused have a pipe, or no target.

These three got `--default-duration`. To find misreads, a model compared a sample of the results with their
files.

WfFormat: WfCommons' 149 Pegasus and Makeflow runs, each in 1.2, 1.3 and 1.4, and its 15 Nextflow runs in 1.4.
A run counts as misread if its steps, links or sizes differ between its versions. Seven were also compared in
1.5.
"""
