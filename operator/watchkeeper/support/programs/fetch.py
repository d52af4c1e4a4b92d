"""Install one conda-forge package: `python -m watchkeeper.support.programs.fetch SPEC PREFIX`.

Progress goes to standard error, and the cause of a failure to standard output.
"""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

import rattler


async def install(spec: str, prefix: Path) -> None:
    # The downloads are of no use once they are linked into the prefix.
    with tempfile.TemporaryDirectory(dir=prefix.parent, prefix=".download-") as downloads:
        records = await rattler.solve(
            ["conda-forge"],
            [spec],
            gateway=rattler.Gateway(cache_dir=Path(downloads, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=Path(downloads, "packages"), show_progress=True)


def main(spec: str, prefix: str) -> int:
    try:
        asyncio.run(install(spec, Path(prefix)))
    except KeyboardInterrupt:
        return 130
    except Exception as error:  # Rattler's errors have no common base.
        print(error, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))  # Rattler's threads may crash an interpreter that is shutting down.
