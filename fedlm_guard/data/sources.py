"""Find what `data.source` names, and read its text and label columns."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from datasets import DatasetDict
from flwr_datasets import FederatedDataset

from clients.names import unknown
from fedlm_guard.config import DataSection
from fedlm_guard.data import builtin
from fedlm_guard.data.presets import PRESETS, Preset
from fedlm_guard.data.tables import SUFFIXES, find_column, read_table
from fedlm_guard.errors import InputError
from fedlm_guard.paths import local_path, missing_path, working_folder

SPLITS = ("train", "test", "validation")


@dataclass(frozen=True)
class Split:
    origin: str
    rows: pa.Table  # `text`, and `label` for a labelled task; both strings


@dataclass(frozen=True)
class Source:
    description: str
    train: Split
    test: Split | None
    class_order: tuple[str, ...] = ()  # where the source numbers its named classes


def read_source(data: DataSection, *, labelled: bool) -> Source:
    name = data.source
    if name == "builtin":
        train, test = (Split(name, pa.table(builtin.generate(s))) for s in ("train", "test"))
        return Source("builtin (synthetic)", train, test)
    if data.root and not local_path(data.root).is_dir():
        raise missing_path("data.root", data.root)
    if data.root and (local_path(data.root) / name).exists():
        return _read_local(local_path(data.root) / name, data, labelled)
    if local_path(name).exists():
        return _read_local(local_path(name), data, labelled)
    if name in PRESETS:
        return _read_hub(PRESETS[name], data, labelled)
    if re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and Path(name).suffix.lower() not in SUFFIXES:
        return _read_hub(Preset(name), data, labelled)
    if re.fullmatch(r"[\w-]+", name):
        raise InputError(unknown("data.source", name, ["builtin", *PRESETS]))
    raise missing_path("data.source", name)


def data_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.suffix.lower() in SUFFIXES)


def _choose_splits(present: Iterable[str], where: object) -> list[str]:
    """The training split, then the test split if there is one."""
    found = [split for split in SPLITS if split in present]
    if found == ["test", "validation"]:
        return found[::-1]
    if "train" not in found:
        raise InputError(
            f"{where} has no train split; it has {sorted(present) or 'no data files'}."
        )
    return found[:2]


def _read_local(path: Path, data: DataSection, labelled: bool) -> Source:
    files = data_files(path) if path.is_dir() else [path]
    if len(files) != 1:
        stems = [file.stem.lower() for file in files]
        chosen = _choose_splits(stems, path)
        if repeated := [split for split in chosen if stems.count(split) > 1]:
            raise InputError(f"{path} has several {repeated[0]} files. Keep one.")
        files = [files[stems.index(split)] for split in chosen]

    names = _columns(data, Preset(""), labelled)
    splits = []
    for file in files:
        table = read_table(file, names["text"])
        strings = {key: pa.array(table.strings(name), pa.string()) for key, name in names.items()}
        splits.append(Split(str(file), pa.table(strings)))
    description = str(files[0]) + "".join(f", tested on {file.name}" for file in files[1:])
    return Source(description, splits[0], splits[1] if splits[1:] else None)


def _read_hub(preset: Preset, data: DataSection, labelled: bool) -> Source:
    loaded = DatasetDict()

    def keep_every_split(splits: DatasetDict) -> DatasetDict:
        loaded.update(splits)
        return splits

    try:
        # Unlike `load_split`, this property loads without sending a telemetry event.
        _ = FederatedDataset(
            dataset=preset.hub_id,
            subset=preset.subset,
            revision=preset.revision,
            preprocessor=keep_every_split,
            partitioners={},
            shuffle=False,
        ).partitioners
    except Exception as error:  # The Hub's client raises many unrelated types.
        raise InputError(
            f"data.source {data.source!r} is no path under {working_folder()}, and loading "
            f"{preset.hub_id} from the Hub failed: {error} To work offline, set data.root."
        ) from None

    splits = {}
    class_order: tuple[str, ...] = ()
    for split in set(SPLITS) & set(loaded):
        dataset, origin = loaded[split], f"{preset.hub_id} ({split})"
        names = {
            key: find_column(name, dataset.column_names, origin)
            for key, name in _columns(data, preset, labelled).items()
        }
        rows = dataset.data.table.select(list(names.values())).rename_columns(list(names))
        if labelled:
            class_names = getattr(dataset.features[names["label"]], "names", ())
            rows, class_order = _relabel(rows, preset, class_names)
        elif preset.by_line:
            rows = pa.table({"text": pc.list_flatten(pc.split_pattern(rows["text"], "\n"))})
        if rows.num_rows:  # A split whose labels are all hidden is of no use.
            splits[split] = Split(origin, rows.cast(pa.schema(dict.fromkeys(names, pa.string()))))
    train, *test = (splits[split] for split in _choose_splits(splits, preset.hub_id))
    return Source(f"{preset.hub_id} on the Hub", train, test[0] if test else None, class_order)


def _columns(data: DataSection, preset: Preset, labelled: bool) -> dict[str, str]:
    text = {"text": data.text_column or preset.text_column}
    return text | {"label": data.label_column or preset.label_column} if labelled else text


def _relabel(
    rows: pa.Table, preset: Preset, class_names: Iterable[str]
) -> tuple[pa.Table, tuple[str, ...]]:
    """Apply the preset's classes or the Hub's class names. The Hub hides a label as -1."""
    names = tuple(class_names)
    # Names such as "1" and "2" for the classes 0 and 1 would make `attack.target` ambiguous.
    names = tuple(map(str, range(len(names)))) if any(map(str.isdigit, names)) else names
    mapping: Mapping[int, object] = preset.classes or dict(enumerate(names))
    if not mapping:
        return rows, ()
    position = pc.index_in(rows["label"].cast(pa.int64()), pa.array(list(mapping)))
    rows = rows.set_column(1, "label", pa.array(list(mapping.values())).take(position))
    return rows.filter(pc.is_valid(position)), () if preset.classes else names
