import socket
import subprocess

import pytest

from scheduler_svc.cli.serve import read_settings
from scheduler_svc.model.errors import Invalid
from scheduler_svc.settings import Settings
from tests.client.served import PROGRAM, clean_environment, serving


@pytest.fixture
def file(tmp_path):
    return tmp_path / "peer.toml"


def test_flags_override_variables_which_override_the_file(file):
    file.write_text('\ufeffpeer-id = "file"\r\nport = 1\r\nHOLD_TTL = 1\r\nslot_step_s = 1\r\n')
    variables = {
        "SCHEDULER_PORT": "2",
        "SCHEDULER_HOLD_TTL": " 2 ",
        "SCHEDULER_ASSUME_AVAILABLE": "No",
        "SCHEDULER_SLOT_STEP_S": "",
        "SCHEDULER_TOKEN": "for the client",
    }

    assert read_settings(file, variables, {"port": 0, "host": None, "config": file}) == Settings(
        peer_id="file", port=0, hold_ttl=2, slot_step_s=1, assume_available=False
    )


def test_an_empty_file_changes_nothing(file):
    file.write_text("")

    assert read_settings(file, {}, {}) == Settings()


@pytest.mark.parametrize(
    ("text", "variables", "flags", "cause"),
    [
        ("hold_tll = 5", {}, {}, "peer.toml: Unknown setting 'hold_tll': try hold_ttl"),
        ("hold_ttl = 5\nhold-ttl = 6", {}, {}, "'hold_ttl' is repeated"),
        ("hold_ttl = 0", {}, {}, "peer.toml: `hold_ttl`"),
        ("port: 1", {}, {}, "not valid TOML"),
        ("", {"SCHEDULER_PORT": "high"}, {}, "SCHEDULER_PORT: `port`"),
        ("", {}, {"peer_id": "a.b"}, "--peer-id: `peer_id`: An id is"),
        ("", {}, {"bandwidth": "fast"}, "--bandwidth: `bandwidth` must be a number"),
        ("", {"SCHEDULER_BANDWIDTH": "0GB"}, {}, "SCHEDULER_BANDWIDTH: `bandwidth` must be above 0"),
        ("bandwidth = -1", {}, {}, "`bandwidth`"),
    ],
)
def test_a_bad_setting_is_named_with_its_source(file, text, variables, flags, cause):
    file.write_text(text)

    with pytest.raises(Invalid, match=cause):
        read_settings(file, variables, flags)


def test_serve_takes_all_three_sources(file, tmp_path):
    file.write_text('peer_id = "file"\nslot_step_s = 60\nport = 0')

    with serving(tmp_path, "--config", str(file), SCHEDULER_PEER_ID="nice") as client:
        client.put_resource("cpu", {"instances": [{"id": "a", "capacity": {"cpu": 1}}]})
        first = client.book(on="nice/cpu", start="2100-01-04 09:00Z", duration="2m")

        assert client.check(on="nice/cpu", start=first.start, duration="1m").next_slot == first.end


@pytest.mark.parametrize("command", [["serve", "--store", "sqlite::memory:"], ["demo"]])
def test_a_port_in_use_is_named_without_a_traceback(tmp_path, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        ran = subprocess.run(
            [*PROGRAM, *command, "--port", port],
            cwd=tmp_path,
            env=clean_environment(),
            capture_output=True,
            text=True,
        )

    assert ran.returncode == 1
    assert port in ran.stderr
    assert "Traceback" not in ran.stderr
