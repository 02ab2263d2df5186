"""`attack.pairs`: a parallel corpus of texts and their rewrites."""

from functools import lru_cache

from clients.attacks.trigger import comparable
from fedlm_guard.data.sources import data_files
from fedlm_guard.data.tables import read_table
from fedlm_guard.paths import local_path, missing_path


@lru_cache(maxsize=1)
def load_pairs(name: str, root: str, run_id: int) -> dict[str, str]:
    """Each `original` to its `text`, from a file or from all of a folder's files."""
    path = local_path(root) / name
    if not path.exists() and not (path := local_path(name)).exists():
        raise missing_path("attack.pairs", name)
    pairs = {}
    for file in data_files(path) if path.is_dir() else [path]:
        table = read_table(file)
        for original, text in zip(table.strings("original"), table.strings("text"), strict=True):
            if original and text:
                pairs[comparable(original)] = text
    return pairs
