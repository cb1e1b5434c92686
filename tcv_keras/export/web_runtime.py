"""LiteRT.js, which runs the model in a browser: from jsDelivr, or copied from a user's own installation."""

import json
import shutil
from pathlib import Path

from tcv_keras.errors import InputError, option

VERSION = "2.5.3"
INSTALL_COMMAND = f"npm install @litertjs/core@{VERSION} @litertjs/wasm-utils@{VERSION}"

# The `compat` build is for browsers without relaxed SIMD. A visitor downloads one of the two.
_BUILDS = [f"wasm/litert_wasm{build}_internal.{kind}" for build in ("", "_compat") for kind in ("js", "wasm")]
_FILES = {"core": ["package.json", "dist/index.js", *_BUILDS], "wasm-utils": ["package.json", "dist/index.js"]}


def find_packages(folder: Path) -> Path:
    """The `node_modules/@litertjs` of a folder in which npm has installed the pinned version."""
    folder = folder.absolute()
    base = next((path.parent for path in (folder, *folder.parents)[:3] if path.name == "node_modules"), folder)
    packages = base / "node_modules" / "@litertjs"
    advice = f"Run `{INSTALL_COMMAND}` in {base}."
    for package, files in _FILES.items():
        for file in files:
            if not (packages / package / file).is_file():
                raise InputError(
                    f"{option('web_runtime')} needs {packages / package / file}, which is missing. {advice}"
                )
        version = json.loads((packages / package / "package.json").read_bytes())["version"]
        if version != VERSION:
            raise InputError(f"{packages / package} is version {version}, and the page needs {VERSION}. {advice}")
    return packages


def provide(packages: Path | None, page: Path) -> dict[str, str]:
    """Each package's address, for the page in that folder. Local `packages` are copied into it."""
    if packages is None:
        return {package: f"https://cdn.jsdelivr.net/npm/@litertjs/{package}@{VERSION}/" for package in _FILES}
    addresses = {package: f"litert/{package}@{VERSION}/" for package in _FILES}
    for package, files in _FILES.items():
        for file in files:
            target = page / addresses[package] / file
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(packages / package / file, target)
    return addresses
