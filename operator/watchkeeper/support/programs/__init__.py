"""Find the programs that we run, such as helm and etcd, and fetch those that are missing."""

from watchkeeper.support.programs.lookup import cache_folder, find

__all__ = ["cache_folder", "find"]
