"""Small traces, and an audit that shares no code with the planner."""

from itertools import accumulate


def row(submit=0, run=100, cores=1, requested=100, allocated=-1, status=1):
    return f"1 {submit} -1 {run} {allocated} -1 -1 {cores} {requested} -1 {status} 1 1 -1 -1 -1 -1 -1"


def swf(*rows, header="; MaxProcs: 4"):
    return "\n".join([header, *rows]) + "\n"


def most_cores_in_use(runs):
    changes = [(run.start, run.job.cores) for run in runs] + [(run.end, -run.job.cores) for run in runs]
    return max(accumulate(change for _, change in sorted(changes)))
