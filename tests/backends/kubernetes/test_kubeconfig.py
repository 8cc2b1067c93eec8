"""The forms of a kubeconfig that reach the cluster, and what is said of the others."""

import base64
import shutil
from contextlib import aclosing

import pytest
import yaml

from scheduler_svc.backends.interface import Down
from scheduler_svc.backends.kubernetes.api import Api
from scheduler_svc.backends.kubernetes.kubeconfig import Kubeconfig
from scheduler_svc.model.errors import Misconfigured
from tests.servers.certificates import nats_tls

pytestmark = pytest.mark.xdist_group("kubernetes")

SECRET = "s3cr3t"


def text_of(cluster, user):
    config = {
        "current-context": "here",
        "contexts": [
            {"name": "other", "context": {"cluster": "none", "user": "plugin"}},
            {"name": "here", "context": {"cluster": "c", "user": "u"}},
        ],
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"} | cluster}],
        "users": [{"name": "plugin", "user": {"exec": {"command": "x"}}}, {"name": "u", "user": user}],
    }
    return yaml.safe_dump(config)


@pytest.fixture
def write(kubernetes_server, tmp_path):
    """A kubeconfig with the test cluster's files beside it."""
    for name in ("ca.pem", "server.pem", "server.key"):
        shutil.copy(kubernetes_server.folder / name, tmp_path)

    def write(user, encoding="utf-8", **cluster):
        cluster = {"server": kubernetes_server.url, "certificate-authority": "ca.pem"} | cluster
        (tmp_path / "config").write_text(text_of(cluster, user), encoding, newline="\r\n")
        return Api(Kubeconfig(tmp_path / "config"))

    return write


async def user_of(api):
    path, kind = "/apis/authentication.k8s.io/v1/selfsubjectreviews", {"kind": "SelfSubjectReview"}
    return (await api._call("POST", path, {}, kind)).json()["status"]["userInfo"]["username"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_token_in_a_file_that_windows_has_saved(kubernetes_server, write, encoding):
    async with aclosing(write({"token": kubernetes_server.tokens["alice"]}, encoding)) as api:
        assert await user_of(api) == "alice"


async def test_a_token_file_is_followed_as_it_is_replaced(kubernetes_server, write, tmp_path):
    token = tmp_path / "token"
    token.write_text(kubernetes_server.tokens["alice"] + "\n")
    async with aclosing(write({"tokenFile": "token"})) as api:
        assert await user_of(api) == "alice"
        token.write_text(SECRET)
        with pytest.raises(Down, match=r"^Kubernetes does not accept the service's credentials$"):
            await user_of(api)
        token.unlink()
        with pytest.raises(Down, match="cannot read `tokenFile`: No such file"):
            await user_of(api)
        token.write_text(kubernetes_server.tokens["bob"])
        assert await user_of(api) == "bob"
        with pytest.raises(Down, match="does not let the service read /api/v1/nodes"):
            await api.all("/api/v1/nodes", dict)


async def test_a_client_certificate_in_files_or_inline(write, tmp_path):
    def inline(name):
        return base64.b64encode((tmp_path / name).read_bytes()).decode()

    async with aclosing(write({"client-certificate": "server.pem", "client-key": "server.key"})) as api:
        assert await user_of(api) == "server"
    user = {"client-certificate-data": inline("server.pem"), "client-key-data": inline("server.key")}
    ca = {"certificate-authority": None, "certificate-authority-data": inline("ca.pem")}
    async with aclosing(write(user, **ca)) as api:
        assert await user_of(api) == "server"


@pytest.mark.parametrize("cluster", [{"certificate-authority": "other/ca.pem"}, {"tls-server-name": "other"}])
async def test_a_server_with_another_certificate_gets_no_token(write, tmp_path, cluster):
    nats_tls(tmp_path / "other")
    async with aclosing(write({"token": SECRET}, **cluster)) as api:
        with pytest.raises(Down, match="does not match the kubeconfig's `certificate-authority`"):
            await user_of(api)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must be one map"),
        (f"users: [{SECRET}\nx: y: z", r"not valid YAML \(line 2\)"),
        ("users:\n\t- name: a", "use spaces, not tabs"),
        ("```yaml\nkind: Config\n```", "remove the lines with"),
        ('{\n// mine\n"kind": "Config"}', "remove the comment"),
        ("kind: Config", "no `current-context`"),
        ("current-context: gone", "no context named 'gone'"),
        (text_of({}, {}), "no credentials"),
        (text_of({}, {"exec": {"command": SECRET}}), "`exec` is not supported: give a `token`"),
        (text_of({}, {"username": "a", "password": SECRET}), "`username` is not supported"),
        (text_of({}, {"token": SECRET, "as": "b"}), "`as` is not supported"),
        (text_of({}, {"token": f"{SECRET}\nX: y"}), "a character that no token has"),
        (text_of({}, {"token": [SECRET]}), "Expected `str`, got `array`"),
        (text_of({}, {"client-key-data": f"{SECRET}!"}), "`client-key-data` is not base64"),
        (text_of({}, {"client-certificate": "config"}), "must be a pair in PEM form"),
        (text_of({"insecure-skip-tls-verify": True}, {"token": SECRET}), "give the `certificate-authority`"),
        (
            text_of({"certificate-authority": "gone"}, {"token": SECRET}),
            "cannot read `certificate-authority`",
        ),
        (text_of({"certificate-authority": "config"}, {"token": SECRET}), "holds no certificate"),
        (text_of({"server": "http://cluster.example"}, {"token": SECRET}), "must be a URL such as https"),
        (text_of({"server": f"https://a:{SECRET}@cluster.example"}, {"token": "t"}), "must be a URL"),
    ],
    ids=lambda value: value[-20:],
)
def test_what_cannot_be_used_is_named_and_not_quoted(tmp_path, text, cause):
    (tmp_path / "config").write_text(text)
    with pytest.raises(Misconfigured, match=cause) as refusal:
        Kubeconfig(tmp_path / "config")
    assert SECRET not in str(refusal.value).replace(str(tmp_path), "")
