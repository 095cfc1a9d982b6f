"""Builds netc with make, and adds its library, its command and its plug-in to the wheel."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def how_to_get_tools(root: Path) -> str:
    listed = re.findall(r"build_packages='([^']*)'", (root / "bootstrap").read_text())[0]
    return f"Building netc needs, on Debian and Ubuntu: sudo apt install {' '.join(listed.split())}"


class WheelHook(BuildHookInterface):  # type: ignore[misc, type-arg, unused-ignore]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        if sys.platform != "linux":
            raise SystemExit("netc builds on Linux only")
        build = os.environ.get("NETC_BUILD", "build")
        # A warning that is new in the user's compiler must not stop an installation.
        flags = f"CFLAGS={os.environ.get('CFLAGS', '')} -Wno-error"
        make = ["make", "-s", f"-j{len(os.sched_getaffinity(0))}", f"BUILD={build}", flags, "wheel-files"]
        if not shutil.which("make") or subprocess.run(make, cwd=root).returncode != 0:
            raise SystemExit(how_to_get_tools(root))

        files = root / build / "wheel"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
        build_data["extra_metadata"][str(files / "licenses")] = "licenses"
        if version == "editable":
            shutil.copytree(files / "lib", root / "python/netc/lib", dirs_exist_ok=True)
        else:
            build_data["force_include"][str(files / "lib")] = "netc/lib"
        # The command is the native one, which starts faster than Python does. It looks in ../lib/netc/.
        build_data["shared_scripts"][str(files / "bin/netc")] = "netc"
        if (files / "lib/netc").exists():
            build_data["shared_data"][str(files / "lib/netc")] = "lib/netc"
