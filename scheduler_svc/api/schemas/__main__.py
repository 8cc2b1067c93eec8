"""`python -m scheduler_svc.api.schemas FOLDER` writes the schemas."""

from argparse import ArgumentParser
from pathlib import Path

from scheduler_svc.api.schemas.files import files

parser = ArgumentParser(prog="python -m scheduler_svc.api.schemas", description="Write the schemas.")
parser.add_argument("folder", type=Path)
folder: Path = parser.parse_args().folder
folder.mkdir(parents=True, exist_ok=True)
for name, text in files().items():
    (folder / name).write_bytes(text.encode())
