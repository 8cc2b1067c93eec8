import sys

from tests.servers.chromium import axe_script, chromium
from tests.servers.oidc import provider_modules
from tests.servers.programs import Missing, kubernetes_programs, mongod, nats_server, nginx_program, nomad
from tests.servers.slurm import slurm_files

try:
    print(nats_server(), mongod(), nomad(), chromium(), sep="\n")
except Missing as error:
    sys.exit(str(error))

OPTIONAL = {
    "of the nginx example": nginx_program,
    "of signing in": provider_modules,
    "of accessibility": axe_script,
    "on Slurm": slurm_files,
    "on Kubernetes": kubernetes_programs,
}
for which, fetch in OPTIONAL.items():
    try:
        print(fetch())
    except Missing as error:
        print(f"The tests {which} will be skipped. {error}", file=sys.stderr)
