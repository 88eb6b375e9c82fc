"""Make the mpicoll distribution, which holds no code, depend on the core and on every plugin."""

import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


class Parts(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        for file in [root / "core/pyproject.toml", *sorted(root.glob("plugins/*/pyproject.toml"))]:
            part = tomllib.loads(file.read_text(encoding="utf-8"))["project"]
            # A checkout holds the parts themselves; the sdist holds only their names and versions.
            here = (file.parent / "src").is_dir()
            where = f" @ {file.parent.as_uri()}" if here else f"=={part['version']}"
            build_data["dependencies"].append(part["name"] + where)
