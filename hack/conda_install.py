"""conda_install.py PREFIX SPEC_FILE: installs conda-forge packages without a conda client."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def main(prefix: Path, spec_file: Path) -> None:
    records = await solve(
        ["conda-forge"],
        spec_file.read_text().split(),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), Path(sys.argv[2])))
    # One of rattler's threads can abort the interpreter as it shuts down.
    os._exit(0)
