import sys

from tests.servers.chromium import chromium
from tests.servers.oidc import provider_modules
from tests.servers.programs import Missing, kubernetes_programs, mongod, nats_server, nginx_program, nomad
from tests.servers.slurm import slurm_files

try:
    print(nats_server(), mongod(), nomad(), chromium(), sep="\n")
except Missing as error:
    sys.exit(str(error))

try:
    print(nginx_program())
except Missing as error:
    print(f"The test of the nginx example will be skipped. {error}", file=sys.stderr)

try:
    print(provider_modules())
except Missing as error:
    print(f"The tests of signing in will be skipped. {error}", file=sys.stderr)

try:
    print(slurm_files())
except Missing as error:
    print(f"The tests on Slurm will be skipped. {error}", file=sys.stderr)

try:
    print(kubernetes_programs())
except Missing as error:
    print(f"The tests on Kubernetes will be skipped. {error}", file=sys.stderr)
