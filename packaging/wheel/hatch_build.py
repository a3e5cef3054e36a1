"""Hatchling's hooks, which give the wheel its version and the djinn program.

Left alone, they build the program with Go, for this machine. scripts/release.sh has built it
already, and sets DJINN_WHEEL_RELEASE, DJINN_WHEEL_BINARY and DJINN_WHEEL_PLATFORM.
"""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.tags import platform_tags
from packaging.version import InvalidVersion, Version


def release_of(root: Path) -> str:
    """Names a clone by its last release and its commit, so that pip sees a new commit as new."""
    if not (root / ".git").exists() or not shutil.which("git"):
        return "v0.0.0"
    command = ["git", "describe", "--tags", "--match=v[0-9]*", "--always"]
    name = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False).stdout
    return name.strip() if name.startswith("v") else f"v0.0.0-g{name.strip()}"


def python_version(release: str) -> str:
    """Spells a release as PEP 440 does: v1.0.0-rc.1 is 1.0.0rc1, and v1.0.0-lab is 1.0.0+lab."""
    try:
        return str(Version(release))
    except InvalidVersion:
        number, label = re.findall(r"v(\d+(?:\.\d+)*)(.*)", release)[0]
        return str(Version("+".join([number, ".".join(re.findall(r"[^\W_]+", label))]).rstrip("+")))


def build_program(root: Path, release: str, directory: Path) -> Path:
    go = shutil.which("go")
    if go is None:
        needed = re.findall(r"(?m)^go (\S+)", (root / "go.mod").read_text(encoding="utf-8"))[0]
        raise SystemExit(
            f"Installing Djinn from source needs Go {needed} or later, and there is no go on PATH. "
            "Install Go (https://go.dev/dl/), or install a Djinn wheel, which needs none."
        )
    # A workspace around the clone, or a setting for cross builds, is meant for other programs.
    env = os.environ | {"CGO_ENABLED": "0", "GOWORK": "off"}

    def run_go(*args: str) -> str:
        result = subprocess.run(
            [go, *args], cwd=root, env=env, stdout=subprocess.PIPE, text=True, check=False
        )
        if result.returncode != 0:
            raise SystemExit("Go could not build the djinn program; its reason is above.")
        return result.stdout

    env["GOOS"], env["GOARCH"] = run_go("env", "GOHOSTOS", "GOHOSTARCH").split()
    ldflags = f"-ldflags=-s -w -X main.release={release}"
    run_go("build", "-trimpath", "-buildvcs=false", ldflags, "-o", str(directory), "./cmd/djinn")
    return next(directory.iterdir())


class VersionHook(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        release = os.environ.get("DJINN_WHEEL_RELEASE") or release_of(Path(self.root))
        metadata["version"] = python_version(release)


class ProgramHook(BuildHookInterface):
    """Adds the program as a script, so that pip puts it on PATH with no launcher in between."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        if built := os.environ.get("DJINN_WHEEL_BINARY"):
            program, platform = Path(built), os.environ["DJINN_WHEEL_PLATFORM"]
        else:
            release = f"v{self.metadata.version}"
            program = build_program(Path(self.root), release, Path(self.scratch.name))
            platform = next(iter(platform_tags()))
        build_data["shared_scripts"] = {str(program): program.name}
        build_data["tag"] = f"py3-none-{platform}"
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
