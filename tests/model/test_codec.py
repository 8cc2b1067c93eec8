import pytest

from scheduler_svc.model.check import CheckRequest
from scheduler_svc.model.codec import convert, decode
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.time import spell_time, to_seconds
from scheduler_svc.model.workflow import Step, Workflow
from scheduler_svc.planning.graph import read_workflow


def refusal(body):
    with pytest.raises(Invalid) as raised:
        decode(body if isinstance(body, bytes) else body.encode(), CheckRequest)
    return raised.value


def with_step(fields):
    return '{"workflow": {"steps": [{"id": "a", "resource": "lyon/cpu", ' + fields + "}]}}"


def start_of(text):
    seconds = to_seconds(decode(f'{{"start": "{text}"}}'.encode(), CheckRequest).start, "start")
    return None if seconds is None else spell_time(seconds)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(encoding):
    assert decode('{\r\n\t"name": "Genève"\r\n}\r\n'.encode(encoding), Workflow) == Workflow(name="Genève")


def test_null_means_not_given_at_any_depth():
    body = with_step('"after": null, "demand": null')[:-1] + ', "hold": null, "selected_instances": null}'
    assert decode(body.encode(), CheckRequest) == CheckRequest(
        workflow=Workflow(steps=[Step(id="a", resource="lyon/cpu")])
    )


def test_unknown_fields_can_be_ignored_at_any_depth():
    request = decode(with_step('"colour": "red"').encode(), CheckRequest, ignore_unknown=True)
    assert request.workflow.steps == [Step(id="a", resource="lyon/cpu")]


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-04T09:00:59Z",
        "2027-01-04T10:00:59.7+01:00",
        "2027-01-04T09:00:59.999999999Z",
        "2027-01-04T04:00:59.9999995-05:00",
        "2027-01-04t09:00:59.999999999z",
        "2027-01-04 10:00:59.999999999+0100",
    ],
)
def test_fractions_of_a_second_are_dropped(text):
    assert start_of(text) == "2027-01-04T09:00:59Z"


def test_the_zero_time_of_go_means_not_given():
    assert start_of("0001-01-01T00:00:00Z") is None


@pytest.mark.parametrize(
    "text",
    [
        "1969-12-31T23:59:59Z",
        "1970-01-01T00:00:00+01:00",
        "2999-12-31T23:00:00-05:00",
        "9999-12-31T23:59:59-23:00",
    ],
)
def test_a_time_out_of_range_is_refused_whatever_its_offset(text):
    with pytest.raises(Invalid, match="`start` must be in the years 1970 to 2999"):
        start_of(text)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('{"start": "2027-01-04T09:00:00"}', "`start`: A time needs an offset"),
        ('{"start": 1800000000}', "`start`: Expected"),
        ('{"strat": null}', "unknown field `strat`"),
        ('{"duration_s": -1}', "`duration_s`: Expected"),
        ('{"duration_s": "nan"}', "`duration_s`: Expected"),
        ('{"duration_s": 1e999}', "`duration_s`: A length is in seconds, and at most 10 years"),
        ('{"hold": null, "duration_s": 1e999}', "`duration_s`: "),
        ('{"priority": true}', "`priority`: Expected"),
        ('{"scheduling_id": "a.b"}', "`scheduling_id`: An id is 1 to 128"),
        ('{"scheduling_id": "a\\n"}', "`scheduling_id`: An id is 1 to 128"),
        ('{"selected_instances": {"gpu": 0}}', "A key of `selected_instances`: A resource is named"),
        ('{"workflow": {"steps": [{"id": "a"}]}}', "`workflow.steps[0]`: Object missing required field"),
        (with_step('"demand": {"cpu": [1]}'), "`workflow.steps[0].demand"),
        (with_step('"demand": {"c p u": 1}'), "A key of `workflow.steps[0].demand`: A dimension is"),
        ("[]", "Expected `object`, got `array`"),
    ],
)
def test_an_invalid_field_is_named(body, words):
    problem = refusal(body)
    assert problem.code == "invalid"
    assert words in problem.detail


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"{} {}", b'{"duration_s": NaN}', b'{"cron": "\xff"}', b'{"cron": "\\ud800"}', b"\xff\xfe{"],
)
def test_what_is_not_json_is_malformed(body):
    assert refusal(body).code == "malformed"


def test_an_infinite_amount_is_refused_by_its_name():
    request = decode(with_step('"demand": {"cpu": 1e999}').encode(), CheckRequest)
    with pytest.raises(Invalid, match=r"`steps\[0\].demand.cpu` must be a number"):
        read_workflow(request.workflow)


def test_deep_nesting_is_refused():
    assert (
        refusal('{"cron": ' + "[" * 100_000 + "]" * 100_000 + "}").detail == "The JSON is nested too deeply"
    )


def test_a_huge_unknown_field_is_not_echoed_in_full():
    detail = refusal('{"' + "x - at " * 10_000 + "x" * 10_000 + '": 1}').detail
    assert len(detail.partition("The fields are")[0]) < 350


@pytest.mark.parametrize("value", [float("nan"), float("inf"), "nan", "inf"])
def test_plain_data_cannot_bring_in_a_number_that_json_lacks(value):
    with pytest.raises(Invalid, match="`duration_s`"):
        convert({"duration_s": value}, CheckRequest, from_text=True)


def test_text_passes_for_a_number_only_when_asked():
    assert convert({"priority": "5"}, CheckRequest, from_text=True).priority == 5
    with pytest.raises(Invalid, match="`priority`"):
        convert({"priority": "5"}, CheckRequest)
