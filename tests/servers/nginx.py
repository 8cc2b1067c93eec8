"""nginx, which writes only in a folder of its own."""

from contextlib import contextmanager

from tests.servers.process import Node, running
from tests.servers.programs import nginx_program

TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextmanager
def nginx(site, port):
    """`site` is the content of the `http` block, which must listen on `port`."""

    def make_node(_, folder):
        paths = "".join(f"{name}_temp_path {folder}/{name};\n" for name in TEMPORARY)
        (folder / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {folder}/pid; error_log stderr notice;\n"
            f"events {{}}\nhttp {{\naccess_log off;\n{paths}{site}\n}}\n"
        )
        command = [nginx_program(), "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"]
        url = f"https://127.0.0.1:{port}"
        return Node(command, port=port, url=url, folder=folder, ready_text="getrlimit")

    with running(1, make_node) as (node,):
        yield node
